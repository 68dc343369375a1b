"""Tables, as delimited text or Parquet."""
