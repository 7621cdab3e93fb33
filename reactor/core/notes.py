"""Reasoning as it is written down: the notes that a render, an agent or a person makes.

See docs/reference/memory.md.
"""

from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import Meta, Struct

from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object, encode, normal

MOST_NOTES, LONGEST = 10_000, 10_000

NodeType: TypeAlias = Literal[
    "statement", "question", "thought", "action", "insight", "completion", "alternative",
    "block", "decision", "blocker", "exploring", "parking", "fixpoint",
]  # fmt: skip
RelationType: TypeAlias = Literal[
    "causes", "temporal", "derives_from", "bidirectional", "tension", "equivalent", "different",
    "alternative", "alternative_worse", "alternative_better", "fixpoint_derived",
]  # fmt: skip
StateType: TypeAlias = Literal["decided", "blocked", "parking", "exploring"]
Words: TypeAlias = Annotated[str, Meta(pattern=r"\S", max_length=LONGEST)]

STATE_FIELDS = {"decided": ("rationale", "on"), "blocked": ("reason", "since"), "parking": ("why", "until")}


class _Note(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag_field="op"):
    pass


class Add(_Note, frozen=True, tag="add"):
    """An alternative names its `question`. If it is that question's `own`, no other shares it by having its words."""

    content: Words
    type: NodeType = "thought"
    question: str = ""
    own: bool = False


class Relate(_Note, frozen=True, tag="relate"):
    source: Words
    target: Words
    type: RelationType = "causes"
    axis: Words | None = None


class Mark(_Note, frozen=True, tag="mark"):
    node: Words
    state: StateType
    fields: dict[str, Words] = {}


class Clear(_Note, frozen=True, tag="clear"):
    """With no `states`, all of them."""

    node: Words
    states: tuple[StateType, ...] = ()


class About(_Note, frozen=True, tag="about"):
    """`subject` is an item's key, a node, or `node[key]`."""

    node: Words
    subject: Words


Note: TypeAlias = Add | Relate | Mark | Clear | About


def address(members: Object) -> str:
    """An id as FlowScript makes it."""
    import hashlib  # it loads OpenSSL, and every command loads this file

    return hashlib.sha256(encode(members)).hexdigest()


def read_notes(plain: object) -> list[Note]:
    """Raises `ReactorError` for one that is malformed."""
    try:
        notes = msgspec.convert(normal(plain), list[Note])
    except msgspec.ValidationError as error:
        raise ReactorError(f"This note is malformed: {error}. See docs/reference/memory.md.") from None
    if len(notes) > MOST_NOTES:
        raise ReactorError(f"One write takes at most {MOST_NOTES:,} notes. Send them in parts.")
    for note in notes:
        if isinstance(note, Relate) and note.type == "tension" and not note.axis:
            raise ReactorError("A tension needs an axis, such as `cost vs speed`.")
        if isinstance(note, Mark):
            known = STATE_FIELDS.get(note.state, ())
            if stray := note.fields.keys() - set(known):
                raise ReactorError(f"`{note.state}` has no `{min(stray)}`. It takes {' and '.join(known) or 'none'}.")
            if known and known[0] not in note.fields:
                raise ReactorError(f"`{note.state}` needs its `{known[0]}`.")
    return notes


class Notes:
    """Gathers notes as plain data. A method that adds a node returns a reference to it, which the others take."""

    def __init__(self, gathered: list[Object]) -> None:
        self._gathered = gathered

    def add(self, content: str, type: NodeType = "thought") -> str:
        self._note(Add(content, type))
        return address({"type": type, "content": content})

    def thought(self, content: str) -> str:
        return self.add(content)

    def question(self, content: str) -> str:
        return self.add(content, "question")

    def alternative(self, question: str, content: str) -> str:
        self._note(Add(content, "alternative", question, own=True))
        return alternative_of(question, content)

    def relate(self, source: str, target: str, type: RelationType = "causes") -> None:
        self._note(Relate(source, target, type))

    def tension(self, source: str, target: str, axis: str) -> None:
        self._note(Relate(source, target, "tension", axis))

    def decide(self, node: str, rationale: str) -> None:
        self._note(Mark(node, "decided", {"rationale": rationale}))

    def block(self, node: str, reason: str) -> None:
        self._note(Mark(node, "blocked", {"reason": reason}))

    def park(self, node: str, why: str, until: str | None = None) -> None:
        self._note(Mark(node, "parking", {"why": why} | ({"until": until} if until else {})))

    def clear(self, node: str, *states: StateType) -> None:
        self._note(Clear(node, states))

    def about(self, node: str, subject: str) -> None:
        self._note(About(node, subject))

    def _note(self, note: Note) -> None:
        if len(self._gathered) >= MOST_NOTES:
            raise ReactorError(f"One write takes at most {MOST_NOTES:,} notes. Record less.")
        plain = normal({"op": note.__struct_config__.tag} | msgspec.structs.asdict(note))
        read_notes([plain])
        self._gathered.append(plain)


def alternative_of(question: str, content: str) -> str:
    """It covers the question, so that the `yes` of one is not the `yes` of another."""
    return address({"type": "alternative", "content": content, "owner": question})
