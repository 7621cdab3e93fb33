"""Turning notes or a file into one revision of the graph. Nothing is written until `save`."""

from collections import defaultdict
from datetime import datetime

from reactor.core.clock import read_instant, stamp
from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object
from reactor.core.notes import About, Add, Clear, Mark, Note, Relate, address, alternative_of
from reactor.core.records import Remembered
from reactor.ledger.memory import Store
from reactor.ledger.memory_tables import Revision, Usage, axis_of, ends, owner_of, touched
from reactor.ledger.writer import Writer
from reactor.memory.graph import Graph, put_node
from reactor.memory.recall import touch

CHANGED = "earlier vs later decision"
_DATED = {"decided": "on", "blocked": "since"}


class Editor:
    """`by` is the author. A render also has an `owner`, whose questions and states are its own, and `subjects`."""

    def __init__(
        self, ledger: Writer, now: datetime, by: Object, owner: str = "", subjects: tuple[str, ...] = ()
    ) -> None:
        self._ledger, self.store, self._now = ledger, Store(ledger.read), now
        self._by, self._owner, self._subjects = by, owner, subjects
        self.revision = Revision(owner=owner)
        self.added = 0
        self._nodes: dict[str, Object] = {}
        self._edges: dict[tuple[str, ...], Object] = {}
        self._states: dict[str, list[Object]] = {}
        self._names: dict[str, str] = {}
        self._said: set[tuple[str, str]] = set()
        self._questions: dict[str, list[str]] = defaultdict(list)

    def take(self, note: Note) -> Object:
        """Returns the record that the note is about. Raises `ReactorError`, having changed nothing, if it cannot."""
        if isinstance(note, Add):
            return self._add(note)
        if isinstance(note, Relate):
            return self._relate(note.type, self._find(note.source), self._find(note.target), note.axis)
        node = self._find(note.node)
        if isinstance(note, Mark):
            return self._mark(node, note.state, note.fields)
        if isinstance(note, Clear):
            return {"node_id": node, "removed": self._lift(node, *note.states)}
        assert isinstance(note, About)
        self._link(node, note.subject)
        return {"node_id": node, "subject": note.subject}

    def settle(self) -> None:
        """After the notes. A decision against an earlier one is a tension. A render takes back what it said before."""
        for node in [node for node, state in sorted(self._said) if state == "decided"]:
            questions = [*self._questions[node], *(e.source for e in self.store.entering(node, "alternative"))]
            rivals = dict.fromkeys(e.target for q in questions for e in self.store.leaving(q, "alternative"))
            for rival in (rival for rival in rivals if (rival, "decided") not in self._said):
                for held in self.store.states(rival):
                    if held.state["type"] == "decided" and held.state in self._held(rival):
                        self._relate("tension", node, rival, CHANGED)
                        if self._owner and held.owner == self._owner:
                            self._supersede(rival, held.state["fields"])
        for held in self.store.blocked(self._owner) if self._owner else ():
            if (held.state["node_id"], "blocked") not in self._said:
                self._lift(held.state["node_id"], "blocked")

    def merge(self, graph: Graph) -> None:
        """Takes a file's records with their ids. Of two histories of use, the later stands."""
        for name, node in graph.nodes.items():
            ext = dict(node.get("ext", {}))
            for subject in ext.pop("about", ()):
                self._link(name, subject)
            known, usage = self.store.get(name), graph.usage.get(name)
            if known and (known.type, known.content) != (node["type"], node["content"]):
                raise ReactorError(f"The id of {known} is that of another node in this file. Nothing was imported.")
            self._put(node | {"ext": ext} if "ext" in node else node)
            if usage and known:
                self.revision.usage[name] = max(self.store.usage(name), usage, key=lambda u: (touched(u), u.frequency))
            elif usage:
                self.revision.usage[name] = usage
        for relationship in graph.relationships:
            self._put_edge(relationship)
        for state in graph.states:
            held = self._held(state["node_id"])
            if not any(s["id"] == state["id"] or _says(s) == _says(state) for s in held):
                held.append(state)
                self.revision.states.append(state)
        extras = self.store.setting("extras")
        if "config" in graph.extras or (graph.extras and extras is None):
            self.revision.settings["extras"] = graph.extras

    def revive(self, node: str) -> None:
        """Touches a stored node, once in a revision, and brings it back if it is archived."""
        if node not in self.revision.usage and (row := self.store.get(node)):
            self.revision.usage[node] = touch(self.store.usage(node), self._now)
            self.revision.restored += [node] * row.archived

    def save(self, entry: Remembered) -> None:
        revision = self.revision
        revision.nodes, revision.relationships = list(self._nodes.values()), list(self._edges.values())
        if entry.cost.calls or revision != Revision(owner=self._owner):
            entry.session = entry.session or session_of(self.store)["number"]
            entry.by = self._by["author"]["agent"]
            self._ledger.append(entry, revision)

    def alias(self, node: str, *references: str) -> None:
        """Later notes may call the node by these names."""
        self._names |= dict.fromkeys(references, node)

    def _find(self, reference: str) -> str:
        return self._names.get(reference) or self.store.find(reference).id

    def _add(self, note: Add) -> Object:
        question = self._find(note.question) if note.question else ""
        if question and (note.type, self._record(question)["type"]) != ("alternative", "question"):
            raise ReactorError(f"Only a question has alternatives, and {question[:12]} is none.")
        said = {"type": note.type, "content": note.content}
        # What one render asks, and what it may answer, is not what another does in the same words.
        owned = question and (note.own or owner_of(self._record(question)))
        owner = question if owned else self._owner if note.type == "question" else ""
        name = address(said | {"owner": owner} if owner else said)
        self.alias(name, name, address(said), note.content)
        self._put({"id": name, **said, "provenance": self._by} | ({"ext": {"owner": owner}} if owner else {}))
        if question:
            self.alias(name, alternative_of(note.question, note.content))
            self._questions[name].append(question)
            self._relate("alternative", question, name)
            self._store(self._record(question) | {"children": [name]})
        for subject in self._subjects:
            self._link(name, subject)
        return {"id": name, **said}

    def _put(self, node: Object) -> None:
        self.revive(node["id"])
        if node["id"] not in self.revision.usage:
            self.revision.usage[node["id"]] = Usage(stamp(self._now), stamp(self._now), 1, "current")
            self._nodes[node["id"]] = node
            self.added += 1
        else:
            self._store(node)

    def _store(self, node: Object) -> None:
        """Gives a known node any new children."""
        merged = {node["id"]: (known := self._record(node["id"]))}
        put_node(merged, node)
        if merged[node["id"]] != known:
            self._nodes |= merged

    def _record(self, node: str) -> Object:
        return self._nodes.get(node) or self.store.record(node)

    def _relate(self, kind: str, source: str, target: str, axis: str | None = None) -> Object:
        said = {"type": kind, "source": source, "target": target} | ({"axis_label": axis} if axis else {})
        self._put_edge({"id": address(said), **said, "provenance": self._by})
        return {"id": address(said), **said}

    def _put_edge(self, relationship: Object) -> None:
        likeness = relationship["type"], *ends(relationship), axis_of(relationship)
        if not self.store.has_edge(relationship["id"], *likeness):
            self._edges.setdefault(likeness, relationship)

    def _mark(self, node: str, kind: str, fields: dict[str, str]) -> Object:
        """A state replaces one of its type. Saying the same again keeps its date."""
        dated = _DATED.get(kind, "")
        if dated in fields and not read_instant(fields[dated]):
            raise ReactorError(f"`{dated}` must be a date, such as 2026-01-31.")
        self._said.add((node, kind))
        earlier: Object = next((s.get("fields", {}) for s in self._held(node) if s["type"] == kind), {})
        lasts = dated in earlier and (kind == "blocked" or earlier | fields == earlier)
        fields = ({dated: earlier[dated] if lasts else stamp(self._now)[:10]} if dated else {}) | fields
        said = {"type": kind, "node_id": node, "fields": fields}
        state = {"id": address(said), **said}
        if not any(_says(held) == _says(state) for held in self._held(node)):
            self._lift(node, kind, *(("parking", "exploring") if kind == "decided" else ()))
            self._held(node).append(record := state | {"provenance": self._by})
            self.revision.states.append(record)
        return state

    def _supersede(self, node: str, decided: Object) -> None:
        self._lift(node, "decided")
        why = f"superseded; chosen on {decided['on']} because: {decided['rationale']}"
        self._mark(node, "parking", {"why": why, "until": "it is chosen again"})

    def _lift(self, node: str, *kinds: str) -> int:
        gone = [state for state in self._held(node) if not kinds or state["type"] in kinds]
        for state in gone:
            self._held(node).remove(state)
            if state in self.revision.states:
                self.revision.states.remove(state)
            else:
                self.revision.lifted.append((node, state["id"]))
        return len(gone)

    def _held(self, node: str) -> list[Object]:
        if node not in self._states:
            self._states[node] = [held.state for held in self.store.states(node)]
        return self._states[node]

    def _link(self, node: str, subject: str) -> None:
        if not self.store.is_about(node, subject):
            self.revision.subjects.append((subject, node))


def session_of(store: Store) -> Object:
    """Between one session's wrap and the next one's start there is a session too, but it is not `open`."""
    return store.setting("session") or {"number": 0, "open": False}


def provenance(by: str, now: datetime, source: str = "memory", line: int = 1, role: str = "ai") -> Object:
    return {"source_file": source, "line_number": line, "timestamp": stamp(now), "author": {"agent": by, "role": role}}


def _says(state: Object) -> tuple[str, Object]:
    return state["type"], state.get("fields", {})
