"""The reconciler: the only code that commits."""
