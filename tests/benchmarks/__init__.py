"""Timings beside their peers. `python3 run.py bench [NAME...]` runs them."""
