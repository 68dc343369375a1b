"""Bytes and files to batches of BSMs, and back. The daemon imports nothing that needs polars."""
