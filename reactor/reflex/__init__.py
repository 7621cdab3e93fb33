"""Reflexes, whole: their syntax, their compile stage, the matching, and what they record."""
