"""Audit trails: the ledger's memory entries as events, and FlowScript's own hash-chained logs."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

from reactor.core.clock import read_instant
from reactor.core.errors import ReactorError, UsageError
from reactor.core.files import TextError, read_text
from reactor.core.jsonvalue import Json, Object, normal
from reactor.core.records import Remembered
from reactor.ledger.memory_tables import TIERS, Revision, decode_revision
from reactor.ledger.reader import Reader

_GENESIS, _BRIDGE = "sha256:GENESIS", "sha256:LEGACY_BRIDGE"
_LONGEST_LINE = 16 << 20
_EVENTS = {"start": "session_start", "wrap": "session_wrap", "extract": "transcript_extract", "import": "import"}


@dataclass(frozen=True)
class Filter:
    """`after` and `before` are inclusive. `node_id` is any value inside an event's data."""

    after: str | None = None
    before: str | None = None
    events: Sequence[str] = ()
    node_id: str | None = None
    session_id: str | None = None
    adapter: str | None = None
    limit: int = 100

    def search(self, entries: Iterable[Object]) -> Object:
        after, before = _bound(self.after, timedelta()), _bound(self.before, timedelta(days=1, microseconds=-1))
        found, scanned = list[Object](), 0
        for entry in entries:
            if len(found) >= self.limit:
                break
            scanned += 1
            time, adapter = read_instant(entry.get("timestamp")), entry.get("adapter")
            if (
                not (after and not (time and time >= after))
                and not (before and not (time and time <= before))
                and (not self.events or entry.get("event") in self.events)
                and (not self.node_id or _holds(entry.get("data"), self.node_id))
                and (not self.session_id or entry.get("session_id") == self.session_id)
                and (not self.adapter or (isinstance(adapter, dict) and adapter.get("framework") == self.adapter))
            ):
                found.append(entry)
        return {"entries": found, "totalScanned": scanned}


def ledger_events(ledger: Reader) -> Iterator[Object]:
    """Under FlowScript's names. The events of one write share the `seq` and `hash` of its entry."""
    tiers: dict[str, str] = {}
    for entry, entry_hash, data in ledger.entries("memory", data=True):
        head = {"v": 1, "seq": entry.seq, "timestamp": entry.as_of, "session_id": str(entry.session), "by": entry.by}
        for event, details in _events(entry, decode_revision(data or b""), tiers):
            yield head | {"event": event, "data": details, "adapter": None, "hash": entry_hash}


def _events(entry: Remembered, revision: Revision, tiers: dict[str, str]) -> Iterator[tuple[str, Object]]:
    yield from (("node_create", node) for node in revision.nodes if node["id"] not in tiers)
    yield from (("relationship_create", relationship) for relationship in revision.relationships)
    yield from (("state_change", {"node_id": node, "removed": state}) for node, state in revision.lifted)
    yield from (("state_change", state) for state in revision.states)
    for node, usage in revision.usage.items():
        if TIERS.index(usage.tier) > TIERS.index(tiers.get(node, usage.tier)):
            yield "graduation", {"node_id": node, "old_tier": tiers[node], "new_tier": usage.tier}
        tiers[node] = usage.tier
    for event, nodes in (("prune", revision.archived), ("restore", revision.restored)):
        if nodes:
            yield event, {"nodes": nodes}
    if entry.event in _EVENTS:
        yield _EVENTS[entry.event], {"tokens": entry.cost.charge} if entry.cost.calls else {}


def log_events(active: Path) -> Iterator[Object]:
    for file, _ in _files(active):
        for number, line in _lines(file):
            if (entry := _entry(line)) is None:
                raise ReactorError(f"{file}:{number}: this line is not an audit entry. Verify the log.")
            yield entry


def verify_log(active: Path, head: str | None = None) -> Object:
    """No later line vouches for the last, so the chain must pass through the `head` of an earlier check."""
    verdict: Object = {"valid": True, "totalEntries": 0, "filesVerified": 0, "legacyEntries": 0}
    previous, chained, passed, last = _GENESIS, False, head is None, -1

    def broken(file: Path, line: int, seq: Json, reason: str) -> Object:
        return verdict | {
            "valid": False,
            "chainBreakAt": seq,
            "chainBreakFile": file.name,
            "line": line,
            "reason": reason,
        }

    for file, listed in _files(active):
        if not file.exists() and listed:
            return broken(file, 0, 0, "the manifest lists this file, and it is missing")
        for number, line in _lines(file):
            if (entry := _entry(line)) is None:
                return broken(file, number, last + 1 if number > 1 else 0, "this line is not an audit entry")
            verdict["totalEntries"] += 1
            last = entry["seq"] if isinstance(entry.get("seq"), int) else last + 1
            if "prev_hash" not in entry and not chained:
                verdict["legacyEntries"] += 1
            else:
                bridges = not chained and verdict["legacyEntries"] and entry["prev_hash"] in (_BRIDGE, _GENESIS)
                if entry.get("prev_hash") != previous and not bridges:
                    return broken(file, number, last, "this entry does not follow the line before it")
                chained = True
            previous = "sha256:" + hashlib.sha256(line).hexdigest()
            passed = passed or previous == head
        if listed and listed.get("last_hash", previous) != previous:
            return broken(file, 0, last, "this file does not end at the hash in the manifest")
        verdict["filesVerified"] += file.exists()
    return verdict | {"head": previous} if passed else broken(active, 0, last, f"no line has the hash {head}")


def _files(active: Path) -> list[tuple[Path, Object]]:
    """Oldest first, each with what the manifest says of it."""
    manifest = active.with_name(active.name.removesuffix(".jsonl") + ".manifest.json")
    if not manifest.exists():
        if not active.is_file():
            raise ReactorError(f"There is no audit log {active}. Give the path of a `.audit.jsonl` file.")
        return [(active, {})]
    try:
        listed = json.loads(read_text(manifest, 16 << 20))["files"]
        return [*((active.with_name(file["filename"]), file) for file in listed), (active, {})]
    except TextError as error:
        raise ReactorError(f"{manifest}:{error.line}: {error}") from None
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        place = f"{manifest}:{getattr(error, 'lineno', 1)}"
        raise ReactorError(f"{place}: this is no manifest, whose `files` each have a `filename` beside it.") from None


def _lines(file: Path) -> Iterator[tuple[int, bytes]]:
    """Each trimmed. A log that was just rotated has no active file."""
    try:
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as stream:
            for number in count(1):
                if not (line := stream.readline(_LONGEST_LINE)):
                    return
                if line := line.removeprefix(b"\xef\xbb\xbf" * (number == 1)).strip():
                    yield number, line
    except FileNotFoundError:
        return
    except (OSError, EOFError, zlib.error) as error:
        raise ReactorError(f"Cannot read {file}: {getattr(error, 'strerror', None) or error}.") from None


def _entry(line: bytes) -> Object | None:
    try:
        entry = normal(json.loads(line))
    except (ValueError, RecursionError, ReactorError):
        return None
    return entry if isinstance(entry, dict) else None


def _holds(value: Json, wanted: str) -> bool:
    if isinstance(value, dict | list):
        return any(_holds(member, wanted) for member in (value.values() if isinstance(value, dict) else value))
    return bool(value == wanted)


def _bound(written: str | None, of_a_day: timedelta) -> datetime | None:
    if not written:
        return None
    if not (instant := read_instant(written)):
        raise UsageError(f"`{written}` is not a date or time. Write it as 2026-01-31 or 2026-01-31T09:00:00Z.")
    return instant + of_a_day if len(written) == len("2026-01-31") else instant
