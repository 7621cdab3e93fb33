"""Configuration, the public handle, and reports over a state directory."""
