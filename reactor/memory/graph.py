"""A graph as FlowScript's JSON: reading a file of it, and taking one from the ledger."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from reactor.core.clock import read_instant
from reactor.core.errors import Rejected
from reactor.core.files import TextError
from reactor.core.jsontext import Lines
from reactor.core.jsonvalue import Json, Object, brief, normal
from reactor.core.notes import NodeType, RelationType, StateType
from reactor.ledger.memory import Store
from reactor.ledger.memory_tables import Tier, Usage

VERSION = "1.0.0"
MOST_NODES = 200_000
_FIRST = ("id", "type", "content", "source", "target", "node_id", "fields", "provenance")
_OPTIONAL = ("provenance", "children", "modifiers", "ext", "fields")

_Id = Annotated[str, Meta(min_length=1, max_length=200)]


@dataclass(slots=True)
class Graph:
    """Records are kept as they came. `extras` has the members of a file that are not part of the graph."""

    nodes: dict[str, Object] = field(default_factory=dict)
    relationships: list[Object] = field(default_factory=list)
    states: list[Object] = field(default_factory=list)
    usage: dict[str, Usage] = field(default_factory=dict)
    extras: Object = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def as_ir(self) -> Object:
        records = {"nodes": self.nodes.values(), "relationships": self.relationships, "states": self.states}
        listed = {name: [{key: r[key] for key in _FIRST if key in r} | r for r in rs] for name, rs in records.items()}
        return {"version": VERSION, **listed, "invariants": {}} | dict(self.extras.get("ir", {}))

    def as_memory(self) -> Object:
        temporal = {node: msgspec.to_builtins(msgspec.structs.replace(u, session=-1)) for node, u in self.usage.items()}
        kept = {name: value for name, value in self.extras.items() if name != "ir"}
        file = {"flowscript_memory": VERSION, "ir": self.as_ir(), "temporal": temporal, "snapshots": [], "config": {}}
        return file | kept


class _Provenance(Struct):
    source_file: str = ""
    line_number: int = 0
    timestamp: str = ""


class _Record(Struct, kw_only=True):
    id: _Id
    provenance: _Provenance | None = None


class _Ext(Struct):
    owner: str = ""
    about: list[str] = []
    children: list[Object] = []


class _Node(_Record, kw_only=True):
    type: NodeType
    content: str
    children: list[_Id] | None = None
    modifiers: list[str] | None = None
    ext: _Ext | None = None


class _Relationship(_Record, kw_only=True):
    type: RelationType
    source: _Id
    target: _Id
    axis_label: str | None = None
    feedback: bool | None = None


class _State(_Record, kw_only=True):
    type: StateType
    node_id: str
    fields: dict[str, str | None] | None = None


class _Ir(Struct):
    version: Literal["1.0.0"]
    nodes: Annotated[list[_Node], Meta(max_length=MOST_NODES)]
    relationships: list[_Relationship] = []
    states: list[_State] = []


class _Usage(Struct, rename="camel"):
    created_at: str
    last_touched: str
    frequency: Annotated[int, Meta(ge=0, le=2**53)]
    tier: Tier


class _Fault(Exception):
    def __init__(self, cause: str, *path: str | int) -> None:
        self.cause, self.path = cause, path


def read_json(text: str) -> Graph:
    """A graph or a memory file. Raises `TextError`, with the line."""
    try:
        return _read(normal(json.loads(text)))
    except json.JSONDecodeError as error:
        raise TextError(f"this is not JSON: {error.msg} at column {error.colno}.", error.lineno) from None
    except (Rejected, RecursionError, ValueError) as error:
        raise TextError(f"this JSON cannot be stored: {error}.") from None
    except _Fault as fault:
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in fault.path)
        raise TextError(f"${place}: {fault.cause}.", Lines(text).of(fault.path)) from None


def _read(file: Json) -> Graph:
    if not isinstance(file, dict) or not file.keys() & {"flowscript_memory", "nodes"}:
        raise _Fault("this is not FlowScript's JSON, which has `flowscript_memory` or `nodes`")
    if (version := file.get("flowscript_memory", VERSION)) != VERSION:
        raise _Fault(f"version {brief(version)} cannot be read, only {VERSION}", "flowscript_memory")
    at = ("ir",) if "flowscript_memory" in file else ()
    ir: Json = file.get("ir") if at else file
    _check(ir, _Ir, *at)
    _require_distinct(ir["nodes"], ("type", "content"), *at, "nodes")
    _require_distinct(ir.get("relationships", ()), ("type", "source", "target"), *at, "relationships")
    graph = Graph(relationships=list(map(_stated, ir.get("relationships", ()))))
    for node in ir["nodes"]:
        put_node(graph.nodes, _stated(node))
    for n, relationship in enumerate(graph.relationships):
        for end in ("source", "target"):
            if relationship[end] not in graph.nodes:
                raise _Fault("no node in the file has this id", *at, "relationships", n, end)
    for n, state in enumerate(ir.get("states", ())):
        if state["node_id"] in graph.nodes:
            graph.states.append(state := _stated(state))
            dates = (state.get("fields", {}).get(name) for name in ("on", "since"))
            graph.warnings += [
                f"{brief(d)} is not an ISO 8601 date, and is kept as text." for d in dates if d and not read_instant(d)
            ]
        elif state["node_id"]:
            raise _Fault("no node in the file has this id", *at, "states", n, "node_id")
        else:
            graph.warnings.append(f"a `{state['type']}` state is on no node, and was left out.")
    graph.extras = {"ir": {name: value for name, value in ir.items() if name not in _Ir.__struct_fields__}}
    if at:
        graph.extras |= {name: v for name, v in file.items() if name not in ("flowscript_memory", "ir", "temporal")}
        _check(temporal := file.get("temporal", {}), dict[str, Object], "temporal")
        graph.usage = {node: _usage(node, usage) for node, usage in temporal.items() if node in graph.nodes}
    return graph


def _require_distinct(records: Iterable[Object], members: tuple[str, ...], *path: str) -> None:
    """A record may be repeated. Of two different ones with one id, one would be lost."""
    first: dict[str, Object] = {}
    for n, record in enumerate(records):
        earlier = first.setdefault(record["id"], record)
        if other := next((name for name in members if earlier[name] != record[name]), None):
            raise _Fault(f"an earlier one has this id, and another `{other}`", *path, n, "id")


def _stated(record: Object) -> Object:
    """Some writers spell an absent member as null."""
    return {name: value for name, value in record.items() if value is not None or name not in _OPTIONAL}


def put_node(nodes: dict[str, Object], node: Object) -> None:
    """A node that comes twice has the children of both."""
    known = nodes.setdefault(node["id"], node)
    if known is not node and node.get("children"):
        nodes[node["id"]] = known | {"children": list(dict.fromkeys([*known.get("children", ()), *node["children"]]))}


def _usage(node: str, written: Object) -> Usage:
    spelt = {"created_at": "createdAt", "last_touched": "lastTouched"}
    usage = _check({spelt.get(name, name): value for name, value in written.items()}, _Usage, "temporal", node)
    for time in (usage.created_at, usage.last_touched):
        if not read_instant(time):
            raise _Fault(f"{brief(time)} is not an ISO 8601 time", "temporal", node)
    return Usage(*msgspec.structs.astuple(usage))


def _check(value: Json, shape: Json, *path: str) -> Json:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$")
        steps = [name or int(index) for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", place)]
        raise _Fault(cause[:300], *path, *steps) from None


def stored(store: Store, *, archive: bool = False) -> Graph:
    """The live graph, or the archive with the live nodes that its relationships reach."""
    graph = Graph(extras={} if archive else store.setting("extras") or {})
    graph.relationships = store.relationships(archive)
    reached = {r[end] for r in graph.relationships for end in ("source", "target")}
    subjects = defaultdict(list)
    for subject, node in store.subjects():
        subjects[node].append(subject)
    for node, record, usage in store.records(archive, reached):
        graph.nodes[node], graph.usage[node] = record, usage
        if node in subjects:
            record["ext"] = record.get("ext", {}) | {"about": subjects[node]}
    for record in graph.nodes.values():
        if "children" in record:
            record["children"] = [child for child in record["children"] if child in graph.nodes]
    graph.states = [held.state for held in store.states() if held.state["node_id"] in graph.nodes]
    return graph


def part(store: Store, nodes: Iterable[str]) -> Graph:
    """These nodes in stored order, with their states and the relationships among them."""
    graph = Graph({row.id: store.record(row.id) for row in sorted(filter(None, map(store.get, nodes)))})
    for node in graph.nodes:
        graph.relationships += store.relationships_from(node, graph.nodes)
        graph.states += [held.state for held in store.states(node)]
    return graph
