"""Every write from outside a render. Each is one signed entry, or is refused before anything is written."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from reactor.core.clock import stamp
from reactor.core.jsonvalue import Object
from reactor.core.notes import Note
from reactor.core.records import FREE, Cost, Remembered
from reactor.ledger.memory import Store
from reactor.ledger.reasoning import Usage, touched
from reactor.ledger.writer import Writer
from reactor.memory.editor import Editor, provenance, session_of
from reactor.memory.graph import Graph
from reactor.memory.tiers import census, dormant_before, touch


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
