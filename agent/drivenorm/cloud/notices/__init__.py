"""Tells people of impacts, high flags and vehicles that need a look."""
