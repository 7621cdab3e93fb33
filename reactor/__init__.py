"""Reactor."""
