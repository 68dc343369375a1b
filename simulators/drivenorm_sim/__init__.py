"""Simulated driving, replay and the demo. The agent itself imports none of this."""
