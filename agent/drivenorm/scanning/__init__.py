"""Runs files through the engine, here or on a Dask cluster."""
