"""The state folder: one SQLite database of day summaries, bookmarks and the outbox."""
