"""A vehicle's database: its history, its outbox, and recovery from damage."""
