"""The embedded model: fetched and converted once, then served on loopback by a child process."""
