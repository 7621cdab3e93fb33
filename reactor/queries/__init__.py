"""Every question about a ledger. Nothing here writes, or calls a model."""
