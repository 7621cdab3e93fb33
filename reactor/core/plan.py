"""The plan: everything that a run, and a later replay, needs to know about the contracts.

A field at its default is left out of the encoding, so adding one changes no stored hash.
"""

from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from reactor.core.editions import reckons, without_editions
from reactor.core.errors import NotFoundError, suggest
from reactor.core.jsonvalue import Json, Object, fingerprint
from reactor.core.keys import last, without_last

ATOMIC = "@atomic"
EDITION = 3  # of the rules. A plan keeps the one that it was compiled under, so that its receipts replay
QUOTE_OF = "quoteOf"  # in the schema of a text, the path of the input in which its words must stand
STRATEGIES = ("tier-priority", "recency", "frequency", "relevance")

Path: TypeAlias = tuple[str, ...]
Argument: TypeAlias = str | tuple[str, ...] | bool
Origin: TypeAlias = Literal["stated", "guess", "model", "default"]
Topic: TypeAlias = Literal["wiring", "instances", "fold", "schema", "materiality", "check", "cadence"]
RuleKind: TypeAlias = Literal[
    "material",
    "immaterial",
    "immaterial everywhere",
    "unordered",
    "case-insensitive",
    "spacing-insensitive",
    "exact",
    "nearest",
]


class _Frozen(Struct, frozen=True, omit_defaults=True):
    pass


class Need(_Frozen, frozen=True):
    """A subscription: a producer, and a chain of operators. `name` is what the render calls it.

    A reader takes all that the chain gives, or the item with one `key`, or has an instance for `each`. A need whose
    `where` reads `this` is a lookup, or with `each` a join. The key of an instance may have `spare` parts at its end,
    which say nothing of this need. The members after those hold the arguments of the operators, in the order in which
    they are applied.
    """

    name: str
    node: str
    facet: str = ATOMIC
    key: str = ""
    each: bool = False
    this: bool = False
    spare: int = 0
    fan_out: bool = False
    where: str = ""
    sections: str = ""
    where_section: str = ""
    by: str = ""
    only: tuple[str, ...] = ()
    parts: bool = False

    @property
    def clauses(self) -> dict[str, Argument]:
        """The argument of each operator that it has."""
        return {name: argument for name in _OPERATORS if (argument := getattr(self, name))}

    def picks(self, instance: str) -> str | None:
        """Which of the chain's results an instance reads, or None for all."""
        if not self.each:
            return self.key or None
        own = without_last(instance, self.spare)
        return last(own) if self.this else own

    def bare(self) -> "Need":
        """This need with no operators."""
        return Need(self.name, self.node, self.facet, self.key, self.each)


_OPERATORS = Need.__struct_fields__[Need.__struct_fields__.index("spare") + 1 :]


class Rule(_Frozen, frozen=True):
    """One step of a canonicalizer, for the field at `path` inside `part`."""

    kind: RuleKind
    part: Path
    path: Path
    step: int | float = 0


class Computed(_Frozen, frozen=True):
    """A field set by CEL. In a collection it is set in every item."""

    path: Path
    cel: str
    schema: Object | None = None


class Check(_Frozen, frozen=True):
    """A postcondition. One with no CEL is attested by the model that renders."""

    words: str
    cel: str = ""
    facet: str = ""


class BodyKind(NamedTuple):
    """What the rest of Reactor must know of a kind of body.

    The rules alone give a truth that is `derived`, so replay derives it again. One that `folds` takes a gateway's
    evidence. One that `watches` is never woken: it follows each commit in that commit's transaction, and has ticks
    for its clock. One that `spends` always calls a model, and one that is `portable` can run on a worker.
    """

    derived: bool = False
    folds: bool = False
    watches: bool = False
    spends: bool = False
    portable: bool = False


BODY_KINDS = {
    "upsert": BodyKind(derived=True, folds=True),
    "latest": BodyKind(derived=True, folds=True),
    "computed": BodyKind(derived=True),
    "reflex": BodyKind(derived=True, watches=True),
    "python": BodyKind(portable=True),
    "model": BodyKind(spends=True, portable=True),
    "script": BodyKind(),
    "workflow": BodyKind(),
}


class Body(_Frozen, frozen=True):
    """`program` is a script, a workflow or a reflex as compiled. `asks_model` says if one may call a model.

    `models` has the model of each function in a script that names its own.
    """

    kind: str
    function: str = ""
    code: str = ""
    model: str = ""
    program: Object = {}
    asks_model: bool = False
    models: dict[str, str] = {}

    def __post_init__(self) -> None:
        if self.kind not in BODY_KINDS:
            raise ValueError(f"`{self.kind}` is no kind of body")


class Grant(_Frozen, frozen=True):
    """What a render may use. A skill, and a tool written in Python, has the fingerprint of its content."""

    tools: dict[str, str] = {}
    skills: dict[str, str] = {}
    environment: tuple[str, ...] = ()


class Recall(_Frozen, frozen=True):
    """How much of the reasoning memory a render is given, and by which of the `STRATEGIES`."""

    tokens: int = 1000
    strategy: str = "tier-priority"


class Cadence(_Frozen, frozen=True):
    """When a truth lapses though its inputs stand still: `every` so many seconds, or by `cron` in `zone`."""

    every: int = 0
    cron: str = ""
    zone: str = ""


class Decision(_Frozen, frozen=True):
    """Why the plan says what it says: the `words` it rests on, and the exact form that would `pin` it.

    Only an exact form is `stated`. What code makes of English is a `guess`, until the model confirms it.
    """

    topic: Topic
    outcome: str
    origin: Origin
    words: str
    pin: str = ""
    open: bool = False


class Node(_Frozen, frozen=True):
    """`answers` is the memo of compile's questions, and `sample` the fields that it saw in evidence.

    `latest_by` has the field that orders the versions of an item, by collection, or under "" for a whole truth.
    `declared_keys` has the collections of a gateway whose key the author named, as against the default `id`.
    `unwired` has the needs of a node that is left with no input. Such a node waits, and does not render on nothing.
    `learn` is the share of its answers that must agree with its model, if it may answer by itself.
    """

    name: str
    body: Body
    schema: Object
    words: dict[str, str]
    gateway: bool = False
    id: str = ""
    pure: bool = False
    needs: tuple[Need, ...] = ()
    unwired: tuple[str, ...] = ()
    collections: dict[str, Path] = {}
    declared_keys: tuple[str, ...] = ()
    canonicalizer: tuple[Rule, ...] = ()
    computed: tuple[Computed, ...] = ()
    checks: tuple[Check, ...] = ()
    cadences: tuple[Cadence, ...] = ()
    grant: Grant | None = None
    memory: Recall | None = None
    learn: float = 0
    examples: int = 0
    latest_by: dict[str, Path] = {}
    complete: bool = False
    debounce: float = 0
    timeout: float = 0
    routes: tuple[str, ...] = ()
    decisions: tuple[Decision, ...] = ()
    answers: dict[str, Json] = {}
    sample: dict[str, str] = {}
    edition: int = 2
    fingerprint: str = ""

    @property
    def identity(self) -> str:
        """What stays the same through a rename, if the node has an id."""
        return self.id or self.name

    @property
    def keyed(self) -> bool:
        return any(need.each for need in self.needs)

    @property
    def driver(self) -> Need | None:
        """The need that decides its instances."""
        return next((need for need in self.needs if need.each), None)

    @property
    def folds(self) -> bool:
        return BODY_KINDS[self.body.kind].folds

    @property
    def watches(self) -> bool:
        return BODY_KINDS[self.body.kind].watches

    @property
    def derived(self) -> bool:
        return BODY_KINDS[self.body.kind].derived

    @property
    def spends(self) -> bool:
        """Whether a render may cost tokens."""
        return BODY_KINDS[self.body.kind].spends or self.body.asks_model

    @property
    def facets(self) -> list[str]:
        declared = [*self.schema.get("properties", ()), *(field.path[0] for field in self.computed)]
        return sorted(set(declared))

    @property
    def as_run(self) -> tuple[object, ...]:
        """The fingerprint, and the settings that it leaves out."""
        settings = self.debounce, self.timeout, self.complete, self.routes
        return self.name, self.fingerprint, self.body.model, self.body.models, *settings

    def granted(self, more: Grant | None) -> "Node":
        """This node with `more` too, as a function has all that its caller was granted."""
        if more is None:
            return self
        own = self.grant or Grant()
        variables = tuple(sorted({*own.environment, *more.environment}))
        return replace(self, grant=Grant(own.tools | more.tools, own.skills | more.skills, variables)).sealed()

    def sealed(self) -> "Node":
        """This node with its contract fingerprint, which leaves out all that cannot change a result."""
        body = replace(self.body, model="", models={}, program=without_editions(self.body.program))
        covered = replace(self, name=self.identity, body=body, debounce=0, timeout=0, routes=(), complete=False)
        covered = replace(covered, fingerprint="", decisions=(), answers={}, sample={}, unwired=(), declared_keys=())
        reckoning = reckons(to_builtins([self.computed, self.checks, body.program]), folds=self.folds)
        covered = replace(covered, edition=EDITION if reckoning else 2)
        return replace(self, fingerprint=fingerprint(covered), edition=EDITION)


class Plan(_Frozen, frozen=True):
    """`nodes` is in dependency order: a producer stands before its subscribers."""

    nodes: tuple[Node, ...]

    @property
    def hash(self) -> str:
        return fingerprint(self)

    def runs_as(self, other: "Plan | None") -> bool:
        """Whether the two differ only in what compile noted on its way, or in their edition."""
        return other is not None and [n.as_run for n in self.nodes] == [n.as_run for n in other.nodes]

    def above(self, name: str) -> set[str]:
        """The node, and all that it rests on."""
        found = {name}
        for node in reversed(self.nodes):
            found.update(need.node for need in node.needs if node.name in found)
        return found

    def renames(self, earlier: "Plan") -> dict[str, str]:
        """Old name → new, for each node that kept its id."""
        was = {node.identity: node.name for node in earlier.nodes}
        return {was[n.identity]: n.name for n in self.nodes if was.get(n.identity, n.name) != n.name}

    def node(self, name: str) -> Node:
        for node in self.nodes:
            if node.name == name:
                return node
        for node in self.nodes:
            if name and node.id == name:
                return node
        raise NotFoundError(f"There is no node `{name}`. {suggest(name, (n.name for n in self.nodes))}")
