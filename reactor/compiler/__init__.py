"""Freezes contracts into a plan."""
