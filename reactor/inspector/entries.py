"""The ledger's entries, as rows in a list and one in full."""

from itertools import islice

import msgspec

from reactor.core.jsonvalue import Object, decode
from reactor.core.records import LEARNED, Entry, Question, Receipt, Unit
from reactor.dataflow.corrections import CORRECTION
from reactor.inspector.question import Clipper
from reactor.ledger.corrections import of_unit
from reactor.ledger.history import AsOf
from reactor.ledger.rejections import rejection_of
from reactor.queries.corrections import Filed, describe

PAGE = 50
_READ = PAGE + 1
_ROOM = 8000
_CORRECTED = "corrected by "


def row(then: AsOf, entry: Entry) -> Object:
    """`moved` gives for each facet how many keys moved, and the first of them. The page needs no approval's id."""
    found: Object = {"seq": entry.seq, "kind": entry.kind, "time": entry.as_of, "key": entry.key}
    found["node"] = then.history.name_now(entry.node, entry.seq)
    if isinstance(entry, Question):  # its key is a source, and no instance
        note = "asked whether to remove what its source no longer has" if entry.approval else "withdrew its question"
        return found | {"key": "", "note": note + f" (`{entry.key}`)" * (entry.key != entry.node)}
    gist = _gist(then, entry, found["node"])
    if not isinstance(entry, Receipt):
        return found | {"note": gist}
    if verdict := rejection_of(entry, then.ledger):
        found["rejected"] = {"by": verdict.by, "note": verdict.note}
    if entry.model == LEARNED:
        found["learned"] = True
    return found | {
        "status": "retired" if entry.retired else entry.status,
        "cause": entry.wake.source,
        "moved": [[facet, len(keys), keys[:3]] for facet, keys in sorted(entry.moved.items())],
        "tokens": entry.cost.fresh + entry.cost.reused,
        "note": gist.replace(f" {entry.approval}:", ":", 1) if entry.approval else gist,
    }


def _gist(then: AsOf, entry: Entry, node: str) -> str:
    """The ledger files a confirmation as a correction that changes nothing, and so does the receipt that follows."""
    if not entry.gist.startswith(_CORRECTED):
        return entry.gist
    named = entry.inputs.get(CORRECTION) if isinstance(entry, Receipt) else None
    filings = of_unit(then.history, Unit(node, entry.key))
    own = next((filing for filing in filings if filing.entry.seq == entry.seq or filing.hash == named), None)
    if own and own.data and describe(Filed(own.entry, own.case, True, False), None)["confirmed"]:
        return "confirmed by " + entry.gist.removeprefix(_CORRECTED)
    return entry.gist


def listed(then: AsOf, node: str | None, key: str | None) -> Object:
    """A model's answer is left out, as a step and as a lesson, since its render's receipt stands beside it."""
    found: list[Entry] = []
    key, until = None if node is None else key, then.at
    while len(found) <= PAGE:
        newest = then.history.entries(node, key, until=until, newest_first=True, limit=_READ)
        read = [entry for entry, *_ in islice(newest, _READ)]
        found += (entry for entry in read if entry.kind != "lesson" and (entry.kind, entry.gist) != ("step", "answer"))
        if len(read) < _READ:
            break
        until = read[-1].seq - 1
    return {"rows": [row(then, entry) for entry in found[:PAGE]], "more": len(found) > PAGE}


def in_full(then: AsOf, entry: Entry, clip: Clipper) -> Object:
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


def moment(then: AsOf) -> Object:
    return {"time": then.ledger.entry(then.at)[0].as_of if then.at else "", "plan": then.compiled_at}
