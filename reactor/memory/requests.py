"""Every write from outside a render. Each is one signed entry, or is refused before anything is written."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import msgspec
from msgspec.structs import replace

from reactor.core.clock import Clock, stamp
from reactor.core.errors import ReactorError
from reactor.core.files import TextError, decode_text
from reactor.core.jsonvalue import Object
from reactor.core.notes import Note, read_notes
from reactor.core.records import FREE, Cost, Remembered
from reactor.ledger.memory import Store
from reactor.ledger.memory_tables import Usage, touched
from reactor.ledger.writer import Writer
from reactor.memory.editor import Editor, provenance, session_of
from reactor.memory.graph import Graph, read_json
from reactor.memory.parse import parse
from reactor.memory.recall import census, dormant_before, touch

ACTIONS = ("notes", "import", "start", "wrap", "restore", "touch")
_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"')


@dataclass(frozen=True, slots=True)
class Changes:
    ledger: Writer
    now: datetime
    by: str

    def note(self, notes: Sequence[Note], cost: Cost = FREE) -> Object:
        """Notes that have a `cost` are an extraction."""
        editor = self._editor()
        results = [editor.take(note) for note in notes]
        editor.settle()
        editor.save(Remembered("extract" if cost.calls else "notes", cost=cost))
        return {"results": results, "added": _added(editor)}

    def import_(self, graph: Graph) -> Object:
        editor = self._editor()
        editor.merge(graph)
        editor.save(Remembered("import"))
        read = {"nodes": len(graph.nodes), "relationships": len(graph.relationships), "states": len(graph.states)}
        return read | {"added": _added(editor), "warnings": graph.warnings}

    def touch(self, nodes: Sequence[str]) -> Object:
        editor = self._editor()
        editor.revision.usage = touches(editor.store, nodes, self.now)
        editor.save(Remembered("touch"))
        return {"touched": len(editor.revision.usage)}

    def restore(self, references: Sequence[str]) -> Object:
        editor = self._editor()
        rows = [editor.store.find(reference, archived=True) for reference in references]
        for row in rows:
            editor.revive(row.id)
        editor.save(Remembered("restore"))
        return {"restored": [row.ref for row in rows]}

    def start(self) -> Object:
        editor = self._editor()
        number = session_of(editor.store)["number"] + 1
        editor.revision.settings = {"session": {"number": number, "open": True}}
        editor.save(Remembered("start", number))
        return {"session": number}

    def wrap(self) -> Object:
        editor = self._editor()
        store, number = editor.store, session_of(editor.store)["number"]
        before = census(store, self.now)
        dormant = store.dormant(dormant_before(self.now))
        editor.revision.archived = [row.id for row in dormant]
        editor.revision.settings = {"session": {"number": number + 1, "open": False}}
        editor.save(Remembered("wrap", number))
        archived = [row.ref for row in dormant]
        return {"session": number, "before": before, "after": census(store, self.now), "archived": archived}

    def _editor(self) -> Editor:
        return Editor(self.ledger, self.now, provenance(self.by, self.now, line=self.ledger.seq + 1))


def touches(store: Store, nodes: Sequence[str], now: datetime) -> dict[str, Usage]:
    """What a query does to the nodes that it returns. It counts once in a session, and keeps them awake each day."""
    session, changed = session_of(store)["number"], {}
    for node in dict.fromkeys(nodes):
        if (row := store.get(node)) and not row.archived:
            usage = store.usage(node)
            if usage.session != session:
                changed[node] = replace(touch(usage, now), session=session)
            elif touched(usage) < stamp(now - timedelta(days=1)):
                changed[node] = replace(usage, last_touched=stamp(now))
    return changed


def _added(editor: Editor) -> Object:
    revision = editor.revision
    return {"nodes": editor.added, "relationships": len(revision.relationships), "states": len(revision.states)}


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    notes: list[Object] = []
    nodes: list[str] = []
    cost: Cost = FREE


def change_for(action: str, body: bytes, name: str, clock: Clock) -> Callable[[Changes], Object]:
    """Reads the body of one of the `ACTIONS`, so that what is malformed is refused before any lock is taken."""
    if action == "import":
        return partial(Changes.import_, graph=read_graph(body, name, clock))
    try:
        request = msgspec.json.decode(body or b"{}", type=_Request)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ReactorError(f'{error}. Send {{"notes": […]}}, {{"nodes": […]}}, or no body.') from None
    if not all(0 <= count < 2**40 for count in msgspec.structs.astuple(request.cost) if isinstance(count, int)):
        raise ReactorError("A `cost` counts calls and tokens, from 0 up.")
    changes: dict[str, Callable[[Changes], Object]] = {
        "notes": partial(Changes.note, notes=read_notes(request.notes), cost=request.cost),
        "restore": partial(Changes.restore, references=request.nodes),
        "touch": partial(Changes.touch, nodes=request.nodes),
        "start": Changes.start,
        "wrap": Changes.wrap,
    }
    return changes[action]


def read_graph(data: bytes, name: str, clock: Clock) -> Graph:
    """A file is JSON by its name, or if it has another, by how it starts."""
    try:
        text = decode_text(data)
        if name.lower().endswith(".json") or (not name.lower().endswith(".fs") and _JSON.match(text)):
            return read_json(text)
        if "\0" in text:
            line = text.count("\n", 0, text.find("\0")) + 1
            raise TextError("this is not text. Give `.fs` notation or FlowScript's JSON.", line)
        return parse(text, name or "memory.fs", stamp(clock.now()))
    except TextError as error:
        raise ReactorError(f"{name or 'memory'}:{error.line}: {error}") from None
