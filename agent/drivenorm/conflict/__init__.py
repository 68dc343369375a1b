"""Conflict identification: which neighbours are on course to collide with a host."""
