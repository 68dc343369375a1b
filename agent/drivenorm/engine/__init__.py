"""Judges batches of BSMs. Synchronous, with no I/O: `runner.py` is the way in."""
