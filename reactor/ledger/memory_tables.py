"""The tables of the reasoning memory. They follow from the `memory` entries, and `verify` rebuilds them."""

import sqlite3
from typing import Literal, TypeAlias, get_args

import msgspec
from msgspec import Struct

from reactor.core.clock import read_instant, stamp
from reactor.core.jsonvalue import Object, encode
from reactor.core.notes import address

Tier: TypeAlias = Literal["current", "developing", "proven", "foundation"]
TIERS: tuple[Tier, ...] = get_args(Tier)
LASTING = f"(tier >= {TIERS.index('proven')})"  # such a node is recalled first, and never archived
# `pos` is the stored order. An edge runs from cause to effect, and is `hidden` while either end is archived.
REASONING_TABLES = f"""
CREATE TABLE memory_nodes (
    pos INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, type TEXT NOT NULL, content TEXT NOT NULL, owner TEXT NOT NULL,
    body BLOB NOT NULL, archived INTEGER NOT NULL DEFAULT 0, tier INTEGER NOT NULL DEFAULT 0,
    frequency INTEGER NOT NULL DEFAULT 0, touched TEXT NOT NULL DEFAULT '', usage BLOB
);
CREATE INDEX memory_by_content ON memory_nodes (content, owner);
CREATE INDEX memory_by_tier ON memory_nodes ({LASTING}, tier DESC, frequency DESC, touched DESC) WHERE NOT archived;
CREATE INDEX memory_by_frequency ON memory_nodes ({LASTING}, frequency DESC, touched DESC) WHERE NOT archived;
CREATE INDEX memory_by_recency ON memory_nodes ({LASTING}, touched DESC) WHERE NOT archived;
CREATE TABLE memory_edges (
    pos INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, type TEXT NOT NULL, source TEXT NOT NULL, target TEXT NOT NULL,
    axis TEXT NOT NULL, body BLOB NOT NULL, hidden INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX memory_by_source ON memory_edges (source, type, target);
CREATE INDEX memory_by_target ON memory_edges (target, type);
CREATE INDEX memory_tensions ON memory_edges (axis) WHERE type = 'tension' AND NOT hidden;
CREATE TABLE memory_states (
    pos INTEGER PRIMARY KEY, node TEXT NOT NULL, id TEXT NOT NULL, type TEXT NOT NULL, owner TEXT NOT NULL,
    seq INTEGER NOT NULL, body BLOB NOT NULL, UNIQUE (node, id)
);
CREATE INDEX memory_blockers ON memory_states (owner) WHERE type = 'blocked';
CREATE TABLE memory_subjects (subject TEXT NOT NULL, node TEXT NOT NULL, PRIMARY KEY (subject, node)) WITHOUT ROWID;
CREATE TABLE memory_settings (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
"""
REASONING_ORDER = {
    **dict.fromkeys(("memory_nodes", "memory_edges", "memory_states"), "pos"),
    "memory_subjects": "subject, node",
    "memory_settings": "name",
}
_PUT_NODE = """INSERT INTO memory_nodes (id, type, content, owner, body) VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (id) DO UPDATE SET body = excluded.body"""
_PUT_EDGE = "INSERT OR IGNORE INTO memory_edges (id, type, source, target, axis, body) VALUES (?, ?, ?, ?, ?, ?)"
_PUT_STATE = "INSERT OR IGNORE INTO memory_states (node, id, type, owner, seq, body) VALUES (?, ?, ?, ?, ?, ?)"
_USE = "UPDATE memory_nodes SET tier = ?, frequency = ?, touched = ?, usage = ? WHERE id = ?"
_HIDE = """UPDATE memory_edges SET hidden = (SELECT max(archived) FROM memory_nodes WHERE id IN (source, target))
    WHERE source = ?1 OR target = ?1"""


class Usage(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """`session` is the last one in which a query counted."""

    created_at: str
    last_touched: str
    frequency: int
    tier: Tier
    session: int = -1


class Revision(Struct, omit_defaults=True):
    """The data of a `memory` entry. Nodes, relationships and states are whole records in FlowScript's JSON.

    `lifted` names states by node and id. The new states are those of the render `owner`, if one made them. `notes`
    is what that render said, kept where its result may be reused.
    """

    nodes: list[Object] = []
    relationships: list[Object] = []
    states: list[Object] = []
    lifted: list[tuple[str, str]] = []
    usage: dict[str, Usage] = {}
    subjects: list[tuple[str, str]] = []
    archived: list[str] = []
    restored: list[str] = []
    settings: Object = {}
    owner: str = ""
    notes: list[Object] = []


decode_revision = msgspec.json.Decoder(Revision).decode
decode_usage = msgspec.json.Decoder(Usage).decode


def revise(connection: sqlite3.Connection, seq: int, revision: Revision) -> None:
    run, moved = connection.executemany, [(node,) for node in (*revision.archived, *revision.restored)]
    run(_PUT_NODE, [(n["id"], n["type"], n["content"], owner_of(n), encode(n)) for n in revision.nodes])
    run(_PUT_EDGE, [(r["id"], r["type"], *ends(r), axis_of(r), encode(r)) for r in revision.relationships])
    run("DELETE FROM memory_states WHERE node = ? AND id = ?", revision.lifted)
    run(_PUT_STATE, [(s["node_id"], s["id"], s["type"], revision.owner, seq, encode(s)) for s in revision.states])
    run(_USE, [(TIERS.index(u.tier), u.frequency, touched(u), encode(u), node) for node, u in revision.usage.items()])
    run("INSERT OR IGNORE INTO memory_subjects VALUES (?, ?)", revision.subjects)
    run("UPDATE memory_nodes SET archived = 1 WHERE id = ?", [(node,) for node in revision.archived])
    run("UPDATE memory_nodes SET archived = 0 WHERE id = ?", [(node,) for node in revision.restored])
    run(_HIDE, moved)
    run("REPLACE INTO memory_settings VALUES (?, ?)", [(name, encode(v)) for name, v in revision.settings.items()])


def owner_of(node: Object) -> str:
    return str(node.get("ext", {}).get("owner", ""))


def axis_of(relationship: Object) -> str:
    return relationship.get("axis_label") or ("unlabeled" if relationship["type"] == "tension" else "")


def ends(relationship: Object) -> tuple[str, str]:
    """Origin first. `a <- b` is stored with `a` as its source, and the API's derivations the other way round."""
    source, target = relationship["source"], relationship["target"]
    if relationship["type"] == "derives_from" and (
        relationship["id"] == address({"type": "derives_from", "source": source, "target": target, "axisLabel": None})
        or str(relationship.get("provenance", {}).get("source_file")).endswith(".fs")
    ):
        return target, source
    return source, target


def touched(usage: Usage) -> str:
    """In the one spelling that sorts."""
    instant = read_instant(usage.last_touched)
    return stamp(instant) if instant else ""
