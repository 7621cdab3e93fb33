"""A project: its folder, its configuration, its environment and where its state lies."""
