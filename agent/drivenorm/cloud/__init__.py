"""What runs at the operator's: the service, the event store and the flag lists."""
