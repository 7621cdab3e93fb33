"""Nodes that learn from their own ledger: `learn` and `examples`. Importing this loads no model and no numpy."""
