"""Checks a ledger with no key, model or network."""
