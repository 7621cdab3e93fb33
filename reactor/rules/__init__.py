"""What the engine and replay must agree on. Pure: no I/O and no clock."""
