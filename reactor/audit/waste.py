"""Which fields paid for renders that moved nothing, and what refused answers cost. It only advises."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from reactor.audit.notes import ByUnit
from reactor.audit.replay import Replay
from reactor.audit.verify import Verified, find_start
from reactor.core.jsonvalue import Json, Object, encode, same
from reactor.core.plan import ATOMIC, Need, Node, Path
from reactor.core.records import Compiled, Receipt
from reactor.dataflow.canonical import Canonicalizer
from reactor.dataflow.operators import expressions, key_levels
from reactor.dataflow.skip import MemoKey
from reactor.dataflow.world import Work
from reactor.ledger.format import Archive, decode_entry

_ITEMS = ("",)  # in a path: items came or went, which no rule could have set aside
_LARGE, _FEW = 30_000, 10  # bytes, and times as many items as moved


@dataclass(slots=True)
class _Blame:
    """`alone`: wasted renders for which nothing else changed. `mattered`: the same, but the truth moved."""

    renders: int = 0
    tokens: int = 0
    alone: int = 0
    mattered: int = 0


class _Tally:
    def __init__(self, archive: Archive) -> None:
        self.replay = Replay(archive, find_start(archive), self._observe)
        self._last = ByUnit[tuple[MemoKey, Object]]()  # with the inputs
        self.wholes: dict[tuple[str, str], Object] = {}
        self.blame: dict[tuple[str, Path], _Blame] = defaultdict(_Blame)
        self.paid, self.wasted = _Blame(), _Blame()
        self.refused: dict[str, Object] = {}

    def follow(self, archive: Archive) -> Iterator[Verified]:
        """The entries to replay. What is tallied goes with a node to its new name."""
        for record in archive.records():
            entry = decode_entry(record.body)
            if isinstance(entry, Compiled) and (names := entry.renamed):
                self._last.rename(names)
                kept = [field for field in self.blame if field[0] in names or field[0] not in names.values()]
                self.blame = defaultdict(_Blame, {(names.get(n, n), path): self.blame[n, path] for n, path in kept})
            yield Verified(entry, record)

    def _observe(self, receipt: Receipt, work: Work) -> None:
        nodes = self.replay.world.nodes
        if receipt.retired:
            self._last.put(work.unit, None)
        if receipt.status == "failed" and receipt.cost.calls and (receipt.stands or receipt.data):
            self._count_refusal(receipt)
        if receipt.status != "rendered" or nodes[receipt.node].derived:
            return
        memo, before = self._last.get(work.unit) or (None, {})
        self._last.put(work.unit, (work.memo, now := work.context.inputs))
        if receipt.reuses:
            return
        tokens = receipt.cost.fresh + receipt.cost.reused
        self.paid.renders, self.paid.tokens = self.paid.renders + 1, self.paid.tokens + tokens
        # An edit or a tick renders for its own sake.
        if memo is None or memo._replace(inputs={}) != work.memo._replace(inputs={}):
            return
        if receipt.cost.calls:
            self._count_wholes(nodes[receipt.node], before, now, tokens)
        changed = {
            (need.node, path)
            for need in nodes[receipt.node].needs
            for path in _fields(need, nodes[need.node], before[need.name], now[need.name])
        }
        blamed = [self.blame[field] for field in changed]
        for blame in blamed if receipt.moved else [*blamed, self.wasted]:
            if receipt.moved:
                blame.mattered += len(changed) == 1
            else:
                blame.renders, blame.tokens = blame.renders + 1, blame.tokens + tokens
                blame.alone += len(changed) == 1

    def _count_wholes(self, node: Node, before: Object, now: Object, tokens: int) -> None:
        """Renders that were sent all of a large collection because a few of its items moved."""
        for need in (need for need in node.needs if key_levels(need, self.replay.world.nodes[need.node])):
            old, new = before[need.name] or {}, now[need.name] or {}
            moved = sum(old.get(key) != new.get(key) for key in old.keys() | new.keys())
            if not need.parts and len(new) >= _FEW * max(moved, 1) and len(encode(new)) > _LARGE:
                row = self.wholes.setdefault((node.name, need.name), {"renders": 0, "tokens": 0})
                row |= {"items": len(new), "renders": row["renders"] + 1, "tokens": row["tokens"] + tokens}

    def _count_refusal(self, receipt: Receipt) -> None:
        tokens = receipt.cost.fresh + receipt.cost.reused
        for total in (self.paid, self.wasted):
            total.renders, total.tokens = total.renders + 1, total.tokens + tokens
        row = self.refused.setdefault(receipt.node, {"node": receipt.node, "renders": 0, "calls": 0, "tokens": 0})
        row["renders"] += 1
        row["calls"] += receipt.cost.calls
        row["tokens"] += tokens
        row["reason"] = receipt.reason


def waste(archive: Archive) -> Object:
    tally = _Tally(archive)
    tally.replay.run(tally.follow(archive))
    nodes, fields = tally.replay.world.nodes, []
    for (name, path), blame in sorted(tally.blame.items(), key=lambda f: (-f[1].tokens, -f[1].renders, f[0])):
        if blame.renders and path and "" not in path and name in nodes and _still_counts(nodes[name], path):
            facet = path[0] if path[1:] and path[0] in nodes[name].collections else None
            field, keep = ".".join(path[bool(facet) :]), _why_keep(name, path, blame, nodes.values())
            figures = {
                "renders": blame.renders,
                "tokens": blame.tokens,
                "alone": blame.alone,
                "mattered": blame.mattered,
            }
            advice = None if keep else f"- immaterial: `{field}`"
            fields.append({"node": name, "facet": facet, "field": field, "line": advice, "keep": keep} | figures)
    return {
        "renders": tally.paid.renders,
        "tokens": tally.paid.tokens,
        "wasted": {"renders": tally.wasted.renders, "tokens": tally.wasted.tokens},
        "fields": fields,
        "wholes": [
            {"node": node.name, "input": need.name} | row
            for node in nodes.values()
            if not any(need.parts for need in node.needs)
            for need in node.needs
            if (row := tally.wholes.get((node.name, need.name)))
        ],
        "refused": sorted(tally.refused.values(), key=lambda row: -row["tokens"]),
    }


def _why_keep(name: str, path: Path, blame: _Blame, nodes: Iterable[Node]) -> str | None:
    """Why no line is offered: it would lose a change, break a subscriber, or not name the field."""
    if blame.mattered:
        return f"{blame.mattered:,} render{'s' * (blame.mattered > 1)} moved on it alone"
    if any("." in part or "`" in part for part in path):
        return "a field path cannot spell its name"
    mention = re.compile(rf"[.\"']{re.escape(path[-1])}(?!\w)")
    for node in nodes:
        needs = [need for need in node.needs if need.node == name]
        code = [cel for need in needs for cel in expressions(need)]
        code += [field.cel for field in node.computed] + [check.cel for check in node.checks]
        named = {part for need in needs for field in (*need.only, need.sections) for part in field.split(".")}
        if needs and (
            any(path == (need.facet,) for need in needs)
            or path[-1] in named
            or any(mention.search(cel) for cel in code)
        ):
            return f"{node.name} reads it by name"
    return None


def _fields(need: Need, producer: Node, before: Json, now: Json) -> Iterator[Path]:
    """The fields that differ between two values of an input, as paths in the producer's contract."""
    path = () if need.facet == ATOMIC else (need.facet,)
    if (need.each or need.key) and (before is None) != (now is None):
        return iter([path + _ITEMS])
    added = [(*path, name) for name in ("heading", "page")] if need.sections else []
    return (
        found for found in _differing(path, before, now, key_levels(need, producer), producer) if found not in added
    )


def _differing(path: Path, before: Json, now: Json, levels: int, producer: Node) -> Iterator[Path]:
    """`levels` is how many layers of keys stand above the next field."""
    if before is now or same(before, now):
        return
    if _in_step(before, now):
        for old, new in zip(before, now, strict=True):
            yield from _differing(path, old, new, levels, producer)
        return
    if not (isinstance(before, dict) and isinstance(now, dict)):
        yield path + _ITEMS * bool(levels)
        return
    for name in before.keys() | now.keys():
        if not levels:
            inner = int(not path and name in producer.collections)
            yield from _differing((*path, name), before.get(name, ...), now.get(name, ...), inner, producer)
        elif name in before and name in now:
            yield from _differing(path, before[name], now[name], levels - 1, producer)
        else:
            yield path + _ITEMS


def _in_step(before: Json, now: Json) -> bool:
    """Whether two lists can be compared element by element: as long as each other, and not just reordered."""
    alike = isinstance(before, list) and isinstance(now, list) and len(before) == len(now)
    return alike and sorted(map(encode, before)) != sorted(map(encode, now))


def _still_counts(node: Node, path: Path) -> bool:
    """Whether today's contract has yet to set the field aside."""
    probe: Json = None
    for name in reversed(path):
        probe = {name: probe}
    return same(Canonicalizer(node).fields(probe), probe)
