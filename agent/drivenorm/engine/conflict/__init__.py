"""Conflict warnings: neighbours' tracks, their predicted paths, and when to warn."""
