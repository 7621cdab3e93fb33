"""A running project: start-up, the runtime, the daemon and the public handle."""
