"""The operator's store of events, verdicts and vehicles: one SQLite database."""
