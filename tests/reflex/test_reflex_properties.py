"""Matching only what changed gives what a full evaluation gives, across restarts and prunes."""

import random
from datetime import timedelta

import pytest
from support.asking import prune
from support.clock import SimulatedClock
from support.internals import count_reflex_steps, set_limit
from support.patterns import IDS, Model, statement
from support.reflexes import Fired, entities, reflex, replays

ON = [None] * 6 + ["node(A:updated)", "node(B:deleted)", "edge(r:created)", "cron(0 */4 * * *)"]
FILTERS = {
    None: lambda hours: True,
    ("within", "5h"): lambda hours: 0 <= hours <= 5,
    ("within", "-5h"): lambda hours: -5 <= hours <= 0,
    ("older_than", "2h"): lambda hours: hours < -2,
}
START = SimulatedClock().time


class Expected:
    """One reflex, evaluated in full each time."""

    def __init__(self, rng):
        self.pattern, self.on = statement(rng), rng.choice(ON)
        self.filter = rng.choice([None] * 8 + list(FILTERS))
        self.since, self.held = 0, {}

    def evaluate(self, model):
        held = {}
        for bound, used, _ in self.pattern.matches(model, {}, self.since):
            if FILTERS[self.filter](model.props[bound["a"]]["hour"] - model.now):
                held.setdefault(tuple(sorted(bound.items())), set()).update(used)
        fires = {binding for binding, used in held.items() if binding not in self.held or used - self.held[binding]}
        self.since, self.held = model.commit, {b: used | self.held.get(b, set()) for b, used in held.items()}
        return fires


def edit(rng, model, id):
    if rng.random() < 0.08:
        return {"id": id, "_deleted": True}
    hour = model.now + rng.randrange(-3, 10)
    changes = [{"p": rng.randrange(3)}, {"hour": hour, "due": (START + timedelta(hours=hour)).isoformat()}]
    changes += [{type: rng.sample(IDS, rng.randrange(4))} for type in "rq"]
    if id not in model.props:
        return {"id": id} | {name: value for change in changes for name, value in change.items()}
    item = model.props[id] | rng.choice(changes + changes[:1] * 2)
    return {name: value for name, value in item.items() if name != "p" or rng.random() < 0.9}


@pytest.mark.parametrize("seed", range(2))
async def test_incremental_matching_equals_full_evaluation(project, monkeypatch, seed):
    set_limit(monkeypatch, "steps after which a tally is kept", 5 * (seed % 2))
    rng, model, clock, fired = random.Random(seed), Model(), SimulatedClock(), Fired(project)
    for type in "AB":
        entities(project, type, type, "edge `r`: `r`", "edge `q`: `q`")
    expected = {f"r{n}": Expected(rng) for n in range(25)}
    for name, e in expected.items():
        reflex(project, str(e.pattern), name, on=e.on, filter=e.filter and {"a.due": dict([e.filter])})

    def check(evaluated):
        seen = len(fired.all)
        fired()
        for name, e in expected.items():
            fires = e.evaluate(model) if evaluated(e.on) else set()
            found = {tuple(sorted(f["bindings"].items())) for f in fired.all[seen:] if f["reflex"] == name}
            assert found == fires, (name, str(e.pattern), e.on, e.filter)
            kept = {tuple(sorted(match.items())) for match in r.truth(name)["matches"].values()}
            # A match of a transition stays in the truth for as long as its outcome does.
            assert kept >= e.held.keys() if " -> " in str(e.pattern) else kept == e.held.keys(), str(e.pattern)

    for life in range(4):
        async with project.open(clock=clock) as r:
            for _ in range(15):
                type = rng.choice("AB")
                ids = rng.sample(
                    [id for id in IDS if id[0] == type], rng.choice([1, 1, 1, 2, 4]) if model.commit > 3 else 4
                )
                await r.ingest(type, items := [edit(rng, model, id) for id in ids])
                events = model.apply(items)
                check(lambda on, events=events: on in events if on else bool(events))
                if rng.random() < 0.5:
                    await clock.advance(hours=1)
                    model.now += 1
                    await r.ingest(type, [])
                    check(lambda on: on == ON[-1] and model.now % 4 == 0)
        if life == 1:
            assert prune(project, "3h", clock) == "pruned"
    assert len(fired.all) > 30
    assert replays(project)


async def test_an_aggregate_follows_one_member_without_a_look_at_the_rest(project, monkeypatch):
    functions = {"COUNT": len, "SUM": sum, "AVG": lambda ns: sum(ns) / len(ns), "MIN": min, "MAX": max}
    rng, fired = random.Random(0), Fired(project)
    entities(project, "teams", "team")
    entities(project, "bugs", "bug", "edge `of`: `team`")
    for name in functions:
        total = f"{name}({'b' if name == 'COUNT' else 'b.n'} IN (b:bug @open: true) -[:of]-> (t)) > -1e9"
        reflex(project, f"(t:team) AND {total} AND (t) <-[:of]- (changed:bug @turn: * -> *)", name)

    def bug(id, turn=0):
        n = rng.randrange(-999, 999)
        return {"id": id, "team": rng.choice("xy"), "n": n, "open": rng.random() < 0.9, "turn": turn}

    bugs = {f"b{n}": bug(f"b{n}") for n in range(600)}
    async with project.open() as r:
        await r.ingest("teams", [{"id": "x"}, {"id": "y"}])
        await r.ingest("bugs", list(bugs.values()))
        await r.ingest("bugs", [next(b for b in bugs.values() if b["team"] == t) | {"turn": -1} for t in "xy"])
    steps = count_reflex_steps(monkeypatch)
    async with project.open() as r:
        for turn in range(1, 11):
            ranked = sorted(bugs, key=lambda id: bugs[id]["n"])
            id, gone = rng.sample([*ranked[:2], *ranked[-2:]], 2)
            bugs[id] = bug(id, turn)
            await r.ingest("bugs", [bugs[id], bugs.pop(gone) | {"_deleted": True}])
            fired()
            numbers = [b["n"] for b in bugs.values() if b["open"] and b["team"] == bugs[id]["team"]]
            found = {f["reflex"]: f["reasoning_chain"][1]["value"] for f in fired.all[-5:]}
            assert found == {name: function(numbers) for name, function in functions.items()}
    assert 0 < sum(steps) / 10 / len(functions) < 200
