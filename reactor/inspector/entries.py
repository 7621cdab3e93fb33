"""The ledger's entries, as rows in a list and one in full, and the clipping that keeps every answer small."""

from itertools import islice

import msgspec

from reactor.core.jsonvalue import Json, Object, decode, encode
from reactor.core.records import Entry, Receipt
from reactor.ledger.history import AsOf

PAGE = 50
_READ = PAGE + 1
_ROOM = 8000
_MEMBERS, _LEAST_TEXT = 50, 200


def row(then: AsOf, entry: Entry) -> Object:
    """`moved` gives for each facet how many keys moved, and the first of them."""
    found: Object = {"seq": entry.seq, "kind": entry.kind, "time": entry.as_of, "key": entry.key}
    found["node"] = then.history.name_now(entry.node, entry.seq)
    if not isinstance(entry, Receipt):
        return found | {"note": entry.gist}
    return found | {
        "status": "retired" if entry.retired else entry.status,
        "cause": entry.wake.source,
        "moved": [[facet, len(keys), keys[:3]] for facet, keys in sorted(entry.moved.items())],
        "tokens": entry.cost.fresh + entry.cost.reused,
        "note": entry.gist,
    }


def listed(then: AsOf, node: str | None, key: str | None) -> Object:
    """A model's answer is left out, since its render's receipt stands beside it."""
    found: list[Entry] = []
    key, until = None if node is None else key, then.at
    while len(found) <= PAGE:
        newest = then.history.entries(node, key, until=until, newest_first=True, limit=_READ)
        read = [entry for entry, *_ in islice(newest, _READ)]
        found += (entry for entry in read if (entry.kind, entry.gist) != ("step", "answer"))
        if len(read) < _READ:
            break
        until = read[-1].seq - 1
    return {"rows": [row(then, entry) for entry in found[:PAGE]], "more": len(found) > PAGE}


def in_full(then: AsOf, entry: Entry) -> Object:
    _, entry_hash, signature, data = then.ledger.record(entry.seq)
    members = {name: value for name, value in msgspec.to_builtins(entry).items() if name != "moved"}
    return row(then, entry) | {
        "hash": entry_hash,
        "sig": signature,
        "members": clip(members, _ROOM),
        "data": clip(decode(data), _ROOM) if data and entry.kind not in ("plan", "prune", "file") else None,
        "pruned": bool(entry.data) and not data,
    }


def frame(then: AsOf, index: int) -> Object:
    """Which entry a receipt is, counting receipts from 0, as links made for OpenProse's viewer do."""
    return {"seq": then.ledger.nth("receipt", index) or then.head}


def clip(value: Json, room: int) -> Json:
    """`value` in about `room` bytes. A `…` stands for what is left out, and says how much."""
    return value if len(encode(value)) <= room else _clipped(value, room)


def _clipped(value: Json, room: int) -> Json:
    if isinstance(value, str):
        kept = max(room, _LEAST_TEXT)
        return value if len(value) <= kept else f"{value[:kept]}… {len(value) - kept:,} more characters"
    if not isinstance(value, dict | list):
        return value
    shown: list[tuple[Json, Json]] = []
    for name, member in islice(value.items() if isinstance(value, dict) else enumerate(value), _MEMBERS):
        if room <= 0:
            break
        # Half is held back, so that one large member does not hide those after it.
        shown.append((name, clip(member, room // 2 if len(shown) + 1 < len(value) else room)))
        room -= len(encode(shown[-1]))
    rest = f"{len(value) - len(shown):,} more" if len(shown) < len(value) else None
    if isinstance(value, dict):
        return dict(shown) | ({"…": rest} if rest else {})
    return [member for _, member in shown] + ([f"… {rest}"] if rest else [])
