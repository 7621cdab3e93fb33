"""The objects of a workflow file."""

import re
from typing import Annotated, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from reactor.core.errors import ReactorError
from reactor.core.jsontext import Place
from reactor.core.jsonvalue import Json, Object

_T = TypeVar("_T")
_Scalar: TypeAlias = str | int | float | bool | None


class Shape(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, rename="camel"):
    pass


class Exists(Shape, frozen=True, tag="exists"):
    key: str


class NotExists(Shape, frozen=True, tag="not-exists"):
    key: str


class Equals(Shape, frozen=True, tag="equals"):
    key: str
    value: _Scalar


class NotEquals(Shape, frozen=True, tag="not-equals"):
    key: str
    value: _Scalar


class Custom(Shape, frozen=True, tag="custom"):
    name: Annotated[str, Meta(min_length=1)]


Guard: TypeAlias = Exists | NotExists | Equals | NotEquals | Custom


class Edge(Shape, frozen=True):
    id: str
    source: str = field(name="from")
    target: str = field(name="to")
    event: str
    guard: Guard | None = None


class Returned(Shape, frozen=True):
    parent_key: str
    child_key: str


class Invokes(Shape, frozen=True):
    workflow_id: str
    return_map: tuple[Returned, ...]


class Input(Shape, frozen=True):
    key: str
    required: bool
    description: str = ""


class Output(Shape, frozen=True):
    key: str
    guaranteed: bool
    description: str = ""


class Node(Shape, frozen=True):
    id: str
    spec: Object
    description: str = ""
    invokes: Invokes | None = None
    inputs: tuple[Input, ...] = ()
    outputs: tuple[Output, ...] = ()


class Outline(Shape, frozen=True):
    """Its nodes are converted one by one, since msgspec does not say under which key a fault lies."""

    id: str
    entry: str
    nodes: Object
    edges: tuple[Edge, ...]
    metadata: Object = {}
    schema: str = field(name="$schema", default="")


class Misshapen(ReactorError):
    def __init__(self, place: Place, cause: str) -> None:
        name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")
        super().__init__(f"at `{name}`: {cause}" if name else cause)
        self.place = place


def shaped(value: Json, shape: type[_T], place: Place = ()) -> _T:
    """`value`, which stands at `place`, as a `shape`. Raises `Misshapen`."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        cause, _, where = str(error).partition(" - at `$")
        place += tuple(int(step) if step.isdigit() else step for step in re.findall(r"\w+", where))
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
            raise Misshapen((*place, unknown[1]), "the format has no such key. Correct it, or remove it.") from None
        raise Misshapen(place, f"{cause[0].lower()}{cause[1:]}. See docs/reference/workflows.md.") from None


def parts(written: Json) -> tuple[Outline, dict[str, Node]]:
    """Raises `Misshapen`, also for a null guard, which would leave its edge open."""
    outline = shaped(written, Outline)
    nodes = {key: shaped(node, Node, ("nodes", key)) for key, node in outline.nodes.items()}
    for group, holders, member in (
        ("nodes", outline.nodes.items(), "invokes"),
        ("edges", enumerate(written["edges"]), "guard"),
    ):
        for key, holder in holders:
            if holder.get(member, {}) is None:
                raise Misshapen((group, key, member), "it cannot be null. Leave it out.")
    return outline, nodes
