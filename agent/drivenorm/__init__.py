"""Flags unusual vehicle motion from Basic Safety Messages, against each driver's own history."""

__version__ = "0.1.0"
