"""The entries of the ledger, and the data that each carries. The format is in docs/reference/ledger.md."""

from typing import ClassVar, Literal, NamedTuple, TypeAlias, TypeVar

from msgspec import Struct, field

from reactor.core.jsonvalue import Json, Object
from reactor.core.plan import Plan

_T = TypeVar("_T")

EXTRACTION = "@memory"  # what the tokens of `memory extract` are counted under, in place of a node
TRIAL = "trial"  # what the tokens of `eval` are counted under, in place of what woke a render
DELETED = "_deleted"  # marks an item of evidence that removes the one with its key
COPY = "@copy"  # numbers the equal rows of a delivery, from the second on
LEARNED = "learned"  # stands for the model behind an answer that a node gave by itself
UNMETERED = 2000  # tokens charged for a call whose provider reported no usage

Status: TypeAlias = Literal["rendered", "skipped", "failed", "suspended"]
WakeSource: TypeAlias = Literal["input", "self", "external"]


class Unit(NamedTuple):
    """What has a truth and a chain of receipts: a node, or one instance of a keyed node."""

    node: str
    key: str = ""

    def __str__(self) -> str:
        return f"{self.node}[{self.key}]" if self.key else self.node

    @classmethod
    def parse(cls, name: str) -> "Unit":
        node, bracket, rest = name.partition("[")
        return cls(node, rest[:-1]) if bracket and rest.endswith("]") else cls(name)


class Cost(Struct, frozen=True, omit_defaults=True):
    """`unmetered` counts the calls for which the provider reported no usage."""

    provider: str = ""
    model: str = ""
    calls: int = 0
    fresh: int = 0
    reused: int = 0
    unmetered: int = 0

    @property
    def charge(self) -> int:
        """The tokens that a budget counts."""
        return self.fresh + self.reused + self.unmetered * UNMETERED

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            other.provider or self.provider,
            other.model or self.model,
            self.calls + other.calls,
            self.fresh + other.fresh,
            self.reused + other.reused,
            self.unmetered + other.unmetered,
        )


FREE = Cost()


class Wake(Struct, frozen=True):
    source: WakeSource
    refs: tuple[str, ...]


class Patch(Struct, frozen=True, omit_defaults=True):
    """A truth as a change: its plain facets whole, and what differs in each of its collections.

    `deleted` has the version at which each item was deleted, where versions have an order.
    """

    fields: Object = {}
    put: dict[str, Object] = {}
    drop: dict[str, list[str]] = {}
    deleted: dict[str, Object] = {}


class Delivery(Struct, frozen=True, omit_defaults=True):
    """`withdrawn` has the items that its source once delivered and no longer holds.

    `order` is the field that orders versions where the contract names none. A delivery is `checked` if every rule of
    its gateway had passed it before it was stored.
    """

    items: list[Json]
    snapshot: bool
    withdrawn: list[Json] = []
    order: tuple[str, ...] = ()
    checked: bool = False


class Ask(Struct, frozen=True, omit_defaults=True):
    """What a render needs a person to decide. `id` covers the rest, and the contract and inputs behind it."""

    id: str
    question: str
    details: Object = {}
    options: tuple[str, ...] = ()


class Tally(Struct, frozen=True, omit_defaults=True):
    """A node's `answers` in one course of learning, of which some were `learned` and some `audited`.

    The audits that `disagreed` stand for so many `missed` disagreements, with this `variance`. The learned answers'
    own risks add up to `expected`, and `widest` is the longest odds against an audit that one of them had.
    Room for disagreements that went unused for long is `forfeited`.
    """

    answers: int = 0
    learned: int = 0
    audited: int = 0
    disagreed: int = 0
    missed: float = 0.0
    variance: float = 0.0
    expected: float = 0.0
    widest: float = 0.0
    forfeited: float = 0.0


class Learning(Struct, frozen=True, omit_defaults=True):
    """`how` a node that learns came by one answer. The `tally` of its `course` includes this one.

    Its own guess had this `risk` of being wrong, and so this `chance` of an audit. An audit has the fingerprint of the
    `guess`, and whether the model `agreed`. A learned answer has the entries of its `nearest` cases, and how near.
    """

    course: str
    how: Literal["asked", "audited", "learned"]
    chance: float = 1.0
    risk: float = 0.0
    guess: str = ""
    agreed: bool | None = None
    nearest: tuple[tuple[int, float], ...] = ()
    tally: Tally = Tally()


class Entry(Struct, kw_only=True, omit_defaults=True, tag_field="kind"):
    """`link` is the hash of the entry before, and `data` the hash of what is stored with this one.

    Each class below is a kind of entry, and says all that storing, pruning and listing one needs. A kind that
    changes the world also has a case in `World.apply`.
    """

    prunable: ClassVar[bool] = False  # whether a prune drops its data

    seq: int = 0
    link: str = ""
    as_of: str = ""
    data: str = ""
    node: str = ""
    key: str = ""

    @property
    def unit(self) -> Unit:
        return Unit(self.node, self.key)

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def address(self) -> str:
        """What the entry can be looked up by, if anything."""
        return ""

    @property
    def gist(self) -> str:
        """What a list of entries says of it, beside its kind and its unit."""
        return ""


class Signer(Entry, tag="signer"):
    """The public key that signs this entry and those after it."""

    public_key: str

    @property
    def gist(self) -> str:
        return f"signed from here on by {self.public_key[:16]}…"


class Compiled(Entry, tag="plan"):
    """The receipt of a compile. Its data is the `Plan`, so `data` is the plan's hash.

    From here on, all that an old name in `renamed` had belongs to the new one.
    """

    cost: Cost = FREE
    renamed: dict[str, str] = {}

    @property
    def gist(self) -> str:
        return "the contracts were compiled"


class Evidence(Entry, tag="evidence"):
    """Its data is a `Delivery`."""

    prunable = True

    source: str

    @property
    def gist(self) -> str:
        return f"from {self.source}"


class Tick(Entry, tag="tick"):
    """Advances the freshness epoch of a node, or of one instance."""

    cause: str

    @property
    def gist(self) -> str:
        return self.cause


class Receipt(Entry, tag="receipt", kw_only=True):
    """Its data is a `Patch` if it rendered, the output that the gate refused, or the `Ask` of an `approval`.

    `memo` is set where a later render may reuse this one, and `reuses` where this one did. Receipts with one `scope`
    are tries at one render. `verdicts` has the approvals that it rests on, and `files` the hash of each file that it
    published. A failure `stands` for as long as the model and its limits have that fingerprint. One that took
    its answer from the standing truth says when that was last `checked`. `model` gave the answer behind its truth,
    now or earlier, and was shown the corrections in the entries `examples`.

    Only ledgers of format 2 or older have `drift`, on a render that saw just the changes to its inputs.
    """

    prunable = True

    status: Status
    plan: str
    contract: str
    wake: Wake
    pinned: int
    prev: str = ""
    inputs: dict[str, str] = {}
    epoch: int = 0
    cursor: int = 0
    fingerprints: dict[str, str] = {}
    moved: dict[str, list[str]] = {}
    retired: bool = False
    memo: str = ""
    reuses: str = ""
    checked: str = ""
    drift: int = 0
    reason: str = ""
    cost: Cost = FREE
    scope: str = ""
    approval: str = ""
    verdicts: tuple[str, ...] = ()
    files: dict[str, str] = {}
    stands: str = ""
    model: str = ""
    examples: tuple[int, ...] = ()
    learning: Learning | None = None

    @property
    def address(self) -> str:
        return self.memo or self.approval

    @property
    def gist(self) -> str:
        return self.reason or ("an earlier result was reused" if self.reuses else "")


class Stepped(Entry, tag="step"):
    """A finished step of a render, with its result as data. The render's receipt carries the cost again."""

    prunable = True

    name: str
    memo: str
    cost: Cost = FREE

    @property
    def address(self) -> str:
        return self.memo

    @property
    def gist(self) -> str:
        return self.name


class Tried(Entry, tag="trial"):
    """What a contract on trial made of one unit. Its data has the `answer`, if the gate took one.

    A render that would send the same request finds it under `memo`.
    """

    prunable = True

    contract: str
    model: str
    memo: str = ""
    cost: Cost = FREE

    @property
    def address(self) -> str:
        return self.memo

    @property
    def gist(self) -> str:
        return f"tried with {self.model}"


class Lesson(Entry, tag="lesson"):
    """An answer of the model's that a node learns from. Its data has the `text` of the inputs, and the `answer`.

    If the node had made a guess, it led by this `margin`, and the model `agreed` or not.
    """

    prunable = True

    course: str
    margin: float | None = None
    agreed: bool = False

    @property
    def address(self) -> str:
        return self.course

    @property
    def gist(self) -> str:
        return "kept to learn from"


class Case(Struct, frozen=True, omit_defaults=True):
    """The `values` that a person holds right for these `inputs`. The input named by `each` is the instance's item.

    `answer` is the body's own, where that is known: what `model` gave under `contract`, in the freshness `epoch`.
    """

    values: Object
    inputs: Object
    each: str = ""
    answer: Object | None = None
    contract: str = ""
    epoch: int = 0
    model: str = ""


class Corrected(Entry, tag="correction"):
    """A person sets fields of a truth, for as long as its `inputs` have these fingerprints. Its data is a `Case`.

    It ends the correction whose hash it `replaces`, and one that is `withdrawn` does only that. A prune drops the
    data of those that have ended, and of no others.
    """

    by: str
    note: str = ""
    inputs: dict[str, str] = {}
    replaces: str = ""
    withdrawn: bool = False

    @property
    def gist(self) -> str:
        return f"{'withdrawn' if self.withdrawn else 'corrected'} by {self.by}" + (self.note and f": {self.note}")


class Kept(Entry, tag="kept"):
    """While the node has `contract`, its truths from the `earlier` ones stay until something else moves them.

    It follows the verdict on `approval`, which chose so.
    """

    contract: str
    earlier: tuple[str, ...]
    approval: str

    @property
    def gist(self) -> str:
        return "its edit is only for what moves from now on"


class Question(Entry, tag="question"):
    """Asks a person about a gateway's source, which is its `key`, or with no node about an edit. Its data is an `Ask`.

    It voids the question before it. One with no `approval` does only that. Of an edit, it has the marks of the plan
    that waits and of the one that is `running`, and the new `contracts` of the nodes whose truths could be kept.
    """

    approval: str = ""
    edit: str = ""
    running: str = ""
    contracts: dict[str, str] = {}

    @property
    def address(self) -> str:
        return self.approval

    @property
    def gist(self) -> str:
        subject = f"`{self.key}`" if self.node else "an edit"
        return f"asked about {subject}" if self.approval else f"the question about {subject} is void"


class Verdict(Entry, tag="verdict"):
    """A person's answer to an `Ask`."""

    approval: str
    approved: bool
    by: str
    note: str = ""
    choice: str = ""

    @property
    def address(self) -> str:
        return self.approval

    @property
    def gist(self) -> str:
        return f"{'approved' if self.approved else 'rejected'} by {self.by}" + (self.note and f": {self.note}")


class File(Entry, tag="file"):
    """Its data is a published file, whose bytes have the hash `content`."""

    prunable = True

    content: str

    @property
    def address(self) -> str:
        return self.content


class Fired(Entry, tag="firing"):
    """Its data is what a reflex sends. One that a cooldown `suppressed` is not sent."""

    prunable = True

    id: str
    suppressed: bool = False

    @property
    def address(self) -> str:
        return self.id

    @property
    def gist(self) -> str:
        return "held back by its cooldown" if self.suppressed else ""


class Remembered(Entry, tag="memory"):
    """A change to the reasoning memory, with a `Revision` as data. A render's names the `receipt` that it came with."""

    event: str
    session: int = 0
    by: str = ""
    receipt: str = ""
    cost: Cost = FREE

    @property
    def address(self) -> str:
        return self.receipt

    @property
    def gist(self) -> str:
        return self.event


class Pruned(Entry, tag="prune"):
    """The evidence and truths stored with entries up to `until` were dropped. Its data is the `Base` as of then."""

    prunable = True

    until: int


class Standing(Struct, frozen=True):
    """One unit in a `Base`."""

    node: str
    key: str
    receipt: str
    alive: bool
    failed: bool
    cursor: int
    memo: tuple[str, dict[str, str], int] | None
    pinned: int
    truth: Patch | None


class Base(Struct, frozen=True, omit_defaults=True):
    """All that replay needs to start in the middle of a ledger."""

    plan: Plan
    units: list[Standing]
    epochs: list[tuple[str, str, int]]
    inbox: dict[str, list[tuple[int, str, Delivery]]]
    working_state: dict[str, Object] = field(default={}, name="shelves")


ENTRY_KINDS = Entry.__subclasses__()


def renamed(held: dict[Unit, _T], names: dict[str, str]) -> dict[Unit, _T]:
    """`held` after a rename. What a new name had before, from a node long removed, is dropped."""
    taken = set(names.values()) - names.keys()
    return {Unit(names.get(u.node, u.node), u.key): value for u, value in held.items() if u.node not in taken}


class Checkpoint(Struct, frozen=True, forbid_unknown_fields=True):
    """A signed statement that the ledger reached entry `seq`, whose hash is `head`."""

    seq: int
    head: str
    public_key: str
    sig: str
