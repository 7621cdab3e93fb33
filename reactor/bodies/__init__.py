"""Render bodies that run outside the engine's loop."""
