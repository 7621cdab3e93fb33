"""The part of the memory that fits a budget of tokens, the tiers that rank it by use, and search by words."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import chain
from typing import get_args

from msgspec.structs import replace

from reactor.core.clock import stamp
from reactor.core.errors import UsageError, suggest
from reactor.core.jsonvalue import Object
from reactor.core.notes import NodeType
from reactor.core.plan import STRATEGIES
from reactor.ledger.memory import Row, Store
from reactor.ledger.memory_tables import TIERS, Usage
from reactor.memory.graph import Graph, part
from reactor.memory.notation import notation
from reactor.memory.queries import decision_on

BUDGET = 4000
_MOST_WORDS = 64
_PROMOTED_AT = (2, 3, 5)
_RESTING, _DORMANT = timedelta(days=3), timedelta(days=7)


def recall(
    store: Store, now: datetime, max_tokens: int = BUDGET, strategy: str = "tier-priority", query: str = ""
) -> Object:
    if strategy not in STRATEGIES:
        raise UsageError(f"`{strategy}` is not a strategy. {suggest(strategy, STRATEGIES)}")
    if max_tokens < 0:
        raise UsageError(f"A budget is 0 tokens or more, not {max_tokens}.")
    if strategy == "relevance" and not query.strip():
        raise UsageError("Recall by relevance needs a query.")
    chosen, room = [], 4 * max_tokens
    for row in _with_decisions(store, _ranked(store, now, strategy, query)):
        # A node that could never fit must not keep out all those behind it.
        if 0 < len(row.content) < 4 * max_tokens:
            if (room := room - len(row.content) - 1) < 0:
                break
            chosen.append(row.id)
    graph = part(store, chosen)

    def written(count: int) -> str:
        kept = set(chosen[:count])
        edges = [r for r in graph.relationships if r["source"] in kept and r["target"] in kept]
        return notation(Graph({name: n for name, n in graph.nodes.items() if name in kept}, edges, graph.states))

    count = bisect_right(range(1, len(chosen) + 1), max_tokens, key=lambda count: _tokens(written(count)))
    text = written(count)
    return {"text": text, "tokens": _tokens(text), "nodes": chosen[:count]}


def search(store: Store, query: str, type: str | None = None, limit: int = 20) -> Object:
    """The nodes that have any of the words, those with the most first."""
    if type and type not in (types := get_args(NodeType)):
        raise UsageError(f"`{type}` is not a type of node. {suggest(type, types)}")
    share = _relevance(query)
    rows = store.live(type or None)
    found = sorted((row for row in rows if share(row) or not query.strip()), key=share, reverse=True)
    return {"matches": [_described(store, row) for row in found[: max(limit, 0)]], "total": len(found)}


def _ranked(store: Store, now: datetime, strategy: str, query: str) -> Iterator[Row]:
    lasting, rest = store.ranked(strategy, dormant_before(now))
    if strategy == "relevance":
        return chain(*(sorted(rows, key=_relevance(query), reverse=True) for rows in (lasting, rest)))
    return chain(lasting, rest)


def _with_decisions(store: Store, ranked: Iterator[Row]) -> Iterator[Row]:
    """A render's question comes with its options, the chosen one first. Apart, neither says anything."""
    seen: set[str] = set()
    for row in (row for row in ranked if row.id not in seen):
        question = store.get(row.owner) if row.type == "alternative" else row
        group = [row]
        if row.owner and question and not question.archived:
            options = filter(None, (store.get(edge.target) for edge in store.leaving(question.id, "alternative")))
            group = [question, *sorted(options, key=lambda option: not decision_on(store, option.id)), row]
        for member in (member for member in group if member.id not in seen):
            seen.add(member.id)
            yield member


def _relevance(query: str) -> Callable[[Row], int]:
    words = list(dict.fromkeys(re.findall(r"\w+", query.casefold()) or query.split()))[:_MOST_WORDS]
    return lambda row: sum(map(row.content.casefold().__contains__, words))


def _described(store: Store, row: Row) -> Object:
    usage, states = store.usage(row.id), [held.state["type"] for held in store.states(row.id)]
    return row.ref | {"type": row.type, "tier": usage.tier, "frequency": usage.frequency, "states": states}


def _tokens(text: str) -> int:
    return -(-len(text) // 4)


def touch(usage: Usage, now: datetime) -> Usage:
    rank, frequency = TIERS.index(usage.tier), usage.frequency + 1
    rank += rank < len(_PROMOTED_AT) and frequency >= _PROMOTED_AT[rank]
    return replace(usage, last_touched=stamp(now), frequency=frequency, tier=TIERS[rank])


def dormant_before(now: datetime) -> str:
    return stamp(now - _DORMANT)


def census(store: Store, now: datetime) -> Object:
    tiers, garden = dict.fromkeys(TIERS, 0), dict.fromkeys(("growing", "resting", "dormant"), 0)
    for tier, neglect, count in store.census(stamp(now - _RESTING), dormant_before(now)):
        tiers[tier] += count
        garden[list(garden)[neglect]] += count
    return {"nodes": sum(tiers.values()), "tiers": tiers, "garden": garden}
