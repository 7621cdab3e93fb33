"""What tests reach inside Reactor for, because no setting does it."""

_LIMITS = {
    "seconds for a race's losers": "reactor.scripts.body.GRACE_SECONDS",
    "seconds for a round of deliveries": "reactor.targets.courier._ROUND",
    "seconds for a receiver": "reactor.targets.posting._TIMEOUT",
    "steps of a render": "reactor.bodies.steps.MOST_STEPS",
    "matches of a reflex": "reactor.reflex.program._MATCHES",
    "steps of a reflex": "reactor.reflex.program._STEPS",
    "steps after which a tally is kept": "reactor.reflex.search.WORTH_KEEPING",
}


def set_limit(monkeypatch, limit, value):
    """So that a test need not wait, or work, as long as the real limit takes to reach."""
    monkeypatch.setattr(_LIMITS[limit], value)


def count_reflex_steps(monkeypatch):
    """A list that gains the steps of each search, which measure its work without a stopwatch."""
    from reactor.reflex.graph import Walker

    steps = []
    monkeypatch.setattr(Walker, "spend", lambda self, n, spend=Walker.spend: (steps.append(n), spend(self, n)))
    return steps


def stand_in_for_the_embedded_model(monkeypatch, endpoint):
    async def start(server):
        return endpoint.url, ""

    monkeypatch.setattr("reactor.models.local.server.LocalServer.start", start)
    monkeypatch.setattr("reactor.models.local.server.require_packages", lambda gguf: None)


def find_producers_only_by_name(monkeypatch):
    """As an earlier compiler did, which asked the model about the rest."""
    monkeypatch.setattr("reactor.compiler.references._implied", lambda *_: [])


def in_small_pieces(monkeypatch):
    """A few rows are then many, and every step of a load is reported."""
    limits = {"evidence.LARGE": 0, "blocks._BLOCK": 300, "tables._PIECE_ROWS": 4, "spool._PART_ITEMS": 7}
    for name, value in (limits | {"pace._EVERY": 0}).items():
        monkeypatch.setattr(f"reactor.sources.{name}", value)
    monkeypatch.setattr("reactor.cli.calls.LARGE", 0)
