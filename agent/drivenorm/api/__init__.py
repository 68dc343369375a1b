"""drivenorm from Python: `scan` for recordings, and `Stream` for messages as they come."""
