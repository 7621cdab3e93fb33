"""What passes between the engine and a render body."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

from reactor.core.errors import ModelError
from reactor.core.jsonvalue import Json, Object
from reactor.core.notes import Notes
from reactor.core.published import add_file
from reactor.core.records import FREE, Ask, Cost, Verdict

ANSWER_ROOM = 128_000  # tokens set aside for an answer. With less, a long one would be cut off and bought again


class OverBudget(ModelError):
    """A call does not fit. It would fit `tomorrow`, or else needs a higher limit."""

    def __init__(self, message: str, *, tomorrow: bool = False) -> None:
        super().__init__(message)
        self.tomorrow = tomorrow


@dataclass(slots=True)
class Hold:
    """The `tokens` that a call may spend. The caller sets what it `spent`, unless it is cut short."""

    tokens: int
    spent: int


class Funds(Protocol):
    def hold(self, least: int, wanted: int) -> AbstractAsyncContextManager[Hold]:
        """Sets `wanted` tokens aside, or all that is left. Raises `OverBudget` if that is under `least`."""


@dataclass(frozen=True, slots=True)
class Change:
    """The keys of one input that moved since the prior truth was rendered."""

    added: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Example:
    """Another instance's own `inputs`, and the `values` that a person holds right for them."""

    inputs: Object
    values: Object


@dataclass(frozen=True, slots=True)
class Context:
    """All that a render may see: the canonical values that its memo key covers, and its prior truth.

    `missing` is for a model: it has each input that is partial, with the keys that it lacks where those are known.
    So are `examples`, the nearest first.

    `part` is empty unless an `input` is read in parts. That input then holds one part of the items or, if `covers` has
    the number of items behind each, the results of several parts. The `last` result is the node's.
    """

    inputs: Object
    item: Json = None
    key: str | None = None
    prior: Object | None = None
    changes: dict[str, Change] = field(default_factory=dict)
    recall: str = ""
    missing: Object = field(default_factory=dict)
    part: Object = field(default_factory=dict)
    examples: tuple[Example, ...] = ()
    _files: dict[str, bytes] = field(default_factory=dict, repr=False, compare=False)
    _notes: list[Object] = field(default_factory=list, repr=False, compare=False)

    @property
    def memory(self) -> Notes:
        """Records reasoning with the truth, if that commits. It is part of no fingerprint."""
        return Notes(self._notes)

    def publish(self, name: str, content: str | bytes) -> None:
        """Stores a file with the truth, if that commits. It is for people: subscribers cannot read it."""
        add_file(self._files, name, content)


class Journal(Protocol):
    """What a render has done so far, kept where a crash or a wait cannot lose it."""

    async def recall(self, address: str) -> Object | None: ...

    async def record(self, address: str, name: str, result: Object, cost: Cost) -> None:
        """Returns once the step is durable."""

    def note(self, address: str, name: str, result: Object, cost: Cost) -> None:
        """As `record`, for a step that can wait to be made durable with the receipt."""

    async def verdict(self, approval: str) -> Verdict | None: ...


@dataclass(frozen=True, slots=True)
class Repair:
    """An output that the gate refused, and why."""

    output: Json
    reason: str


@dataclass(frozen=True, slots=True)
class Render:
    """`fresh` forbids any stored answer. It `reuses` an earlier render's only if the engine says it may.

    Its model calls draw on `funds`, if a budget limits them.

    `id` names this try, also across a restart. `scope` is the `id` of the first try on these inputs.
    `in_code` names its steps that are under way and ask no model. A person's `corrected` values will take the place
    of those in its output.
    """

    context: Context
    fresh: bool = False
    funds: Funds | None = None
    reuses: bool = False
    repair: Repair | None = None
    id: str = ""
    scope: str = ""
    journal: Journal | None = None
    in_code: list[str] = field(default_factory=list, compare=False)
    corrected: Object | None = None


@dataclass(frozen=True, slots=True)
class Choice:
    """A fork that a render came to: the `options` that were open, the one `chosen`, `by` whom and for what reason."""

    question: str
    options: tuple[str, ...]
    chosen: str
    by: str
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Rendered:
    """`fault` says what is wrong with a model's answer in a way that the gate cannot see.

    It is not `reusable` if a tool or a person had a part in it. It is `stepped` if the journal has its cost.
    """

    output: object
    cost: Cost = FREE
    fault: str = ""
    reusable: bool = True
    files: dict[str, bytes] = field(default_factory=dict)
    verdicts: tuple[str, ...] = ()
    choices: tuple[Choice, ...] = ()
    stepped: bool = False
    notes: tuple[Object, ...] = ()


@dataclass(frozen=True, slots=True)
class Failed:
    """It `stands` if a model was paid for an answer that will not do. The same is then not asked again unbidden."""

    reason: str
    cost: Cost = FREE
    transient: bool = False
    retry_after: float = 0
    stands: bool = False


@dataclass(frozen=True, slots=True)
class Suspended:
    """Nothing is wrong, but the render cannot go on as things stand."""

    reason: str
    cost: Cost = FREE
    ask: Ask | None = None


Outcome: TypeAlias = Rendered | Failed | Suspended
RenderBody: TypeAlias = Callable[[Render], Awaitable[Outcome]]
