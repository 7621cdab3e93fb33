"""Connectors: each poll gives what a source holds now, and the cursor tells what of that is news."""

from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from reactor.core.errors import EvidenceError
from reactor.core.files import TextError, read_text
from reactor.core.jsonvalue import Json, Object, fingerprint
from reactor.sources.evidence import SIZE_LIMIT, read_evidence

TYPES = ("static", "file")


class Connector(Struct, frozen=True):
    """A `connector` block of `reactor.yml`."""

    type: str
    id_field: str | None = None
    items: list[Json] = []
    dir: str | None = None
    select: str | None = None
    snapshot: bool = False


class Batch(NamedTuple):
    """Items that arrive and are refused together: one file, or one static item."""

    name: str
    items: list[Json]


def fetch(connector: Connector, project: Path, key: str) -> tuple[list[Batch], list[str]]:
    """What the source holds, and what of it could not be read. A file with no `key` is named by its stem."""
    if connector.type == "static":
        return [Batch(f"static item {n}", [item]) for n, item in enumerate(connector.items, 1)], []
    folder = project / (connector.dir or "")
    try:
        paths = sorted(p for p in folder.iterdir() if p.suffix.lower() in (".json", ".jsonl") and p.name[0] != ".")
    except OSError as error:
        return [], [f"Cannot read the folder {folder}: {error.strerror}. Check `dir` in reactor.yml."]
    batches, faults = [], []
    for path in paths:
        name = path.name.encode(errors="replace").decode()
        try:
            source = read_text(path, SIZE_LIMIT)
            items = read_evidence(source, name, connector.select)
        except TextError as error:
            faults.append(f"{name}:{error.line}: {error}")
        except EvidenceError as error:
            faults.append(str(error))
        else:
            if len(items) == 1 and source.lstrip()[0] == "{" and not connector.select and "." not in key:
                items = [_named(items[0], key, Path(name).stem)]
            batches.append(Batch(name, items))
    return batches, faults


def news(items: list[Json], seen: dict[str, str], snapshot: bool) -> tuple[list[Json], dict[str, str | None]]:
    """The items to deliver, and the cursor's change. Both are empty if the source is as it was."""
    if snapshot:
        now = fingerprint(items)
        return ([], {}) if seen.get("") == now else (items, dict.fromkeys(seen) | {"": now})
    held = {fingerprint(item): item for item in items}
    change: dict[str, str | None] = dict.fromkeys(seen.keys() - held.keys())
    change |= dict.fromkeys(held.keys() - seen.keys(), "seen")
    return [item for mark, item in held.items() if mark not in seen], change


def _named(item: Object, key: str, stem: str) -> Object:
    return item if item.get(key) not in (None, "") else item | {key: stem}
