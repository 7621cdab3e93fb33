def count(ctx):
    """Stands in for a model: each call shows in the truth."""
    return {"calls": (ctx.prior or {}).get("calls", 0) + 1}
