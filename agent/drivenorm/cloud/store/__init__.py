"""The event store: events, verdicts and vehicles in one SQLite database."""
