"""Value types, canonical JSON and errors."""
