"""What passes between the engine and a render body."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from reactor.core.jsonvalue import Json, Object
from reactor.core.records import FREE, Cost


@dataclass(frozen=True, slots=True)
class Change:
    """The keys of one input that moved since the prior truth was rendered."""

    added: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Context:
    """All that a render may see: the canonical values that its memo key covers, and its prior truth."""

    inputs: Object
    item: Json = None
    key: str | None = None
    prior: Object | None = None
    changes: dict[str, Change] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Repair:
    """An output that the gate refused, and why."""

    output: Json
    reason: str


@dataclass(frozen=True, slots=True)
class Render:
    """`fresh` forbids any stored answer. `allowance` is the most tokens that it may spend.

    `before` has the inputs behind the prior truth, if the body may build on it. `drift` is how many renders in a
    row have done so. `collections` says where in the inputs there is a mapping from key to item.
    """

    context: Context
    fresh: bool = False
    allowance: int | None = None
    before: Object | None = None
    drift: int = 0
    collections: tuple[tuple[str, ...], ...] = ()
    repair: Repair | None = None


@dataclass(frozen=True, slots=True)
class Rendered:
    """`unmet` lists the postconditions that the body was asked to attest, and did not.

    It is `partial` if it saw only the changes to its inputs.
    """

    output: object
    cost: Cost = FREE
    unmet: tuple[str, ...] = ()
    partial: bool = False


@dataclass(frozen=True, slots=True)
class Failed:
    reason: str
    cost: Cost = FREE
    transient: bool = False
    retry_after: float = 0


@dataclass(frozen=True, slots=True)
class Suspended:
    """Nothing is wrong, but the render cannot go on as things stand."""

    reason: str
    cost: Cost = FREE


RenderBody: TypeAlias = Callable[[Render], Awaitable[Rendered | Failed | Suspended]]
