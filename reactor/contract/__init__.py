"""Reads `.prose.md` files."""
