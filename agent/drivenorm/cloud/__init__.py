"""Code that runs on the operator's server: the service, event store, flag lists and monitor."""
