"""Random chains of operators under random histories, against loops that share no code with the engine."""

import json
import random
from collections import Counter
from itertools import product

import pytest

# Each as CEL, and as Python over an item and `this`.
MATCHES = {
    "item.g == this.g": lambda i, t: i["g"] == t["g"],
    "this.g == item.g && item.v > this.v": lambda i, t: i["g"] == t["g"] and i["v"] > t["v"],
    "this.g in item.tags": lambda i, t: t["g"] in i["tags"],
    "item.g in this.tags && item.v == this.v": lambda i, t: i["g"] in t["tags"] and i["v"] == t["v"],
    "this.v > 0 && item.v + 1 == this.v": lambda i, t: t["v"] > 0 and i["v"] + 1 == t["v"],
    "item.v < this.v || item.g == 0": lambda i, t: i["v"] < t["v"] or i["g"] == 0,
}
FILTERS = {"item.v > 0": lambda i, t: i["v"] > 0, "item.g != 1": lambda i, t: i["g"] != 1}
KEYS = ["a", "b", "c", "a/b", "b/c", "%2F", "/"]


def escaped(key):
    return key.replace("%25", "%2525").replace("%2F", "%252F").replace("/", "%2F")


def random_item(rng, key):
    item = {"id": key, "g": rng.randrange(3), "v": rng.randrange(3), "tags": rng.sample(range(3), rng.randrange(3))}
    item["text"] = "\n\n".join(f"# {h}\n\nwords {rng.randrange(2)}" for h in rng.sample("XYZ", rng.randint(1, 2)))
    return item | {"lines": [item | {"id": line, "v": rng.randrange(3)} for line in rng.sample(KEYS, rng.randrange(3))]}


class Need:
    """`left` and `right` are gateways, and `left-lines` and `right-lines` have an instance for each of their items."""

    def __init__(self, rng, producer, each, matches):
        self.producer, self.each, self.fans = producer, each, rng.random() < 0.3
        self.where = rng.choice([*MATCHES] if matches else [*FILTERS, ""])
        self.sections, self.only = rng.random() < 0.3, rng.choice([(), (), ("text",), ("v", "id")])
        self.by = False
        self.name = f"{producer}-lines.lines" if self.fans else f"{producer}.items"

    def __str__(self):
        node, facet = self.name.split(".")
        words = [f"{'each ' * self.each}`{facet}` from `{node}`", self.where and f"where `{self.where}`"]
        words += ["in sections of `text`" * self.sections, "by `item.g`" * self.by]
        return " ".join(filter(None, [*words, self.only and "only " + ", ".join(f"`{n}`" for n in self.only)]))

    def picks(self, items, this=None):
        """Key → the value that is shown, and the one that can be matched on."""
        rows = items[self.producer]
        if self.fans:
            rows = {f"{key}/{escaped(line['id'])}": line for key, item in rows.items() for line in item["lines"]}
        rows = {key: row for key, row in rows.items() if not self.where or (MATCHES | FILTERS)[self.where](row, this)}
        if self.sections:
            parts = [
                (key, row, f"# {part}".strip()) for key, row in rows.items() for part in row["text"].split("# ")[1:]
            ]
            rows = {f"{key}/{part[2]}": row | {"text": part, "heading": part[2]} for key, row, part in parts}
        shown = {key: {name: row[name] for name in self.only or row} for key, row in rows.items()}
        if self.by:
            groups = {row["g"] for row in rows.values()}
            return {str(g): ({key: shown[key] for key in rows if rows[key]["g"] == g}, None) for g in groups}
        return {key: (shown[key], rows[key]) for key in rows}


def random_needs(rng):
    needs = [Need(rng, "left", True, False)]
    needs += [Need(rng, side, rng.random() < 0.6, True) for side in rng.sample(["left", "right"], rng.randrange(3))]
    for need in needs[1:] or needs:
        need.by = need.each and rng.random() < 0.3
    return needs


def rebuild(needs, items):
    names = [n.name + ".matches" * (n is not needs[0] and n.name == needs[0].name) for n in needs]
    found = {}
    for key, (item, this) in needs[0].picks(items).items():
        choices = [[(key, item)]]
        for need in needs[1:]:
            matched = {k: shown for k, (shown, _) in need.picks(items, this).items()}
            choices.append([(f"/{escaped(k)}", v) for k, v in matched.items()] if need.each else [("", matched)])
        for chosen in product(*choices):
            found["".join(k for k, _ in chosen)] = dict(zip(names, (value for _, value in chosen), strict=True))
    return found


@pytest.mark.parametrize("seed", range(30))
async def test_any_chain_gives_what_a_rebuild_would_and_renders_nothing_twice(project, small_cache, seed):
    rng, items, calls = random.Random(seed), {"left": {}, "right": {}}, Counter()
    needs = random_needs(rng)
    for side in items:
        project.gateway(side)
        lines = ["#### lines", "keyed by `id`", "`lines` = `item.lines`"]
        project.node(f"{side}-lines", requires=[f"each `items` from `{side}`"], maintains=lines)
    project.node("reader", requires=list(map(str, needs)), maintains=["`seen` (object)"])

    def render(context):
        calls[context.key, json.dumps(context.inputs, sort_keys=True)] += 1
        return {"seen": context.inputs}

    for _restart in range(2):
        async with project.open(renders={"reader": render}) as r:
            for _ in range(7):
                side = rng.choice(list(items))
                batch = {key: random_item(rng, key) for key in rng.sample(KEYS, rng.choice([1, 1, 5]))}
                for key in batch.keys() & items[side].keys() if rng.random() < 0.5 else ():
                    field = rng.choice(sorted(batch[key]))
                    batch[key] = items[side][key] | {field: batch[key][field]}
                gone = [key for key in items[side] if key not in batch and rng.random() < 0.15]
                items[side] = {key: item for key, item in (items[side] | batch).items() if key not in gone}
                report = await r.ingest(side, [*batch.values(), *({"id": key, "_deleted": True} for key in gone)])
                assert report.failed == []
                assert {key: truth["seen"] for key, truth in r.truth("reader").items()} == rebuild(needs, items)
    assert set(calls.values()) <= {1}
    assert project.cli("replay", "--json").json["unsettled"] == []


@pytest.mark.parametrize("seed", range(100, 106))
async def test_no_request_is_sent_twice_and_a_cold_start_agrees(project, endpoint, tmp_path, seed):
    rng, items = random.Random(seed), {"left": {}, "right": {}}
    for side in items:
        project.gateway(side)
        lines = ["#### lines", "keyed by `id`", "`lines` = `item.lines`"]
        project.node(f"{side}-lines", requires=[f"each `items` from `{side}`"], maintains=lines)
    project.node("reader", requires=list(map(str, random_needs(rng))), maintains=["`seen` (string)"])
    endpoint.script = lambda seen: {"seen": json.dumps(seen.inputs)}
    async with project.open() as r:
        for side in ["left", "right", *rng.choices(list(items), k=3)]:
            items[side] |= {key: random_item(rng, key) for key in rng.sample(KEYS, 2)}
            await r.ingest(side, list(items[side].values()))
        winding = r.truth("reader")
    assert len({seen.raw for seen in endpoint.requests}) == len(endpoint.requests)
    async with project.open(directory=tmp_path / "cold") as r:
        for side, held in items.items():
            await r.ingest(side, list(held.values()))
        assert r.truth("reader") == winding


@pytest.mark.parametrize("seed", [501, 503, 505, 511])
async def test_a_chain_stays_right_through_edits_renames_prunes_and_failures(project, small_cache, seed):
    rng, items, failing, name = random.Random(seed), {"left": {}, "right": {}}, set(), "reader"
    plans = [random_needs(rng) for _ in range(2)]

    def lines(context):
        assert context.key not in failing
        return {"lines": context.item["lines"]}

    def check():
        right, seen = rebuild(needs, items), {key: truth["seen"] for key, truth in r.truth(name).items()}
        assert seen == right or r.missing(name)
        assert all(r.missing(name, key) for key in seen if seen[key] != right.get(key))
        assert failing or not r.missing(name)

    for side in items:
        project.gateway(side)
        project.node(
            f"{side}-lines", requires=[f"each `items` from `{side}`"], maintains=["#### lines", "keyed by `id`"]
        )
    for _restart in range(5):
        (project.folder / f"{name}.prose.md").unlink(missing_ok=True)
        needs, name = rng.choice(plans), rng.choice(["reader", "reader", "renamed"])
        identity = "id: 01ARZ3NDEKTSV4RRFFQ69G5FAV\n"
        project.node(name, header=identity, requires=list(map(str, needs)), maintains=["`seen` (object)"])
        failing.clear()
        renders = {name: lambda context: {"seen": context.inputs}, "left-lines": lines, "right-lines": lines}
        async with project.open(renders=renders) as r:
            check()
            for side in rng.choices(list(items), k=3):
                batch = {key: random_item(rng, key) for key in rng.sample(KEYS, rng.choice([1, 4]))}
                gone = [key for key in items[side] if key not in batch and rng.random() < 0.2]
                items[side] = {key: item for key, item in (items[side] | batch).items() if key not in gone}
                failing.update(key for key in batch if rng.random() < 0.1)
                await r.ingest(side, [*batch.values(), *({"id": key, "_deleted": True} for key in gone)])
                check()
                if rng.random() < 0.15:
                    await r.prune("1ms")
    replayed = project.cli("replay", "--json").json
    assert all("-lines[" in unit for unit in replayed["unsettled"])
