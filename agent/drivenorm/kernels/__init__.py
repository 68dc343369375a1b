"""Compiling and structures, for all code that uses numba."""
