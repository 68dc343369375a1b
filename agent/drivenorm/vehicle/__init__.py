"""What runs in the vehicle: the daemon with its input, output and health, and its tools."""
