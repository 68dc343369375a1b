"""The plan view: the vehicles around a host, and the warnings of its agent."""
