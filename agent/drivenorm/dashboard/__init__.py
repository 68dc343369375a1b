"""The web view of the ledger, in which flags are given their verdicts."""
