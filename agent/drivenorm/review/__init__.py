"""What a safety manager reads: rates, charts and the report."""
