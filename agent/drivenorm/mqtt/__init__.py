"""Connections, topics and what is sent on them. It knows no storage."""
