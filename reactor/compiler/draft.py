"""A node while it is being compiled. Each stage fills in what its contract leaves open."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from reactor.contract.markdown import Block
from reactor.contract.parse import INTRO, Contract
from reactor.core.errors import Diagnostic
from reactor.core.jsonvalue import Json, Object
from reactor.core.plan import Body, Cadence, Check, Decision, Need, Origin, Path, Recall, Rule, Topic


@dataclass(slots=True)
class Field:
    """With neither `schema` nor `cel`, the field is loose: the author named it and gave no type.

    One that is `outlined` is named in a shape, such as `{ a, b }`, and is `described` if it has a line of its own too.
    """

    path: Path
    words: str
    line: int
    schema: Object | None = None
    optional: bool = False
    cel: str = ""
    outlined: bool = False
    described: bool = True
    listed: bool = False

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def loose(self) -> bool:
        return self.schema is None and not self.cel


@dataclass(slots=True)
class Part:
    """A `####` facet, or with no name all that stands above the first one. With `cel`, code computes all of it."""

    name: str
    line: int
    prose: list[Block] = field(default_factory=list)
    fields: list[Field] = field(default_factory=list)
    remarks: list[Block] = field(default_factory=list)  # the descriptions of exact forms
    schema: Object | None = None
    cel: str = ""
    key: Path | None = None
    key_stated: bool = False
    latest: tuple[Path, int] | None = None  # what `latest by` names, and its line
    optional: bool = False
    rules: list[tuple[Rule, int]] = field(default_factory=list)

    @property
    def path(self) -> Path:
        return (self.name,) if self.name else ()

    @property
    def words(self) -> str:
        return " ".join(block.text for block in self.prose)

    @property
    def stated(self) -> bool:
        """Whether an exact form gives this part a shape."""
        return self.schema is not None or any(not f.loose for f in self.fields)

    @property
    def field_names(self) -> list[str]:
        return list(dict.fromkeys([*(f.name for f in self.fields), *(self.schema or {}).get("properties", ())]))


@dataclass(slots=True)
class Postcondition:
    """A postcondition in prose. One that is not `labelled` is only a sentence that reads like a rule."""

    words: str
    line: int
    part: Part
    labelled: bool = True


@dataclass(slots=True, eq=False)
class Link:
    """A need, with the line behind it. One that is not `settled` may yet turn out to be per item."""

    need: Need
    block: Block
    settled: bool = True
    exact: bool = True


@dataclass(frozen=True, slots=True)
class Pin:
    """An exact form, and where in the contract it belongs. With no `form`, the words there were found to say none."""

    section: str
    facet: str = ""
    form: str = ""


@dataclass(slots=True, eq=False)
class Draft:
    contract: Contract
    diagnostics: list[Diagnostic]
    parts: dict[str, Part] = field(default_factory=dict)
    words: dict[str, str] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    claims: list[Postcondition] = field(default_factory=list)
    cadences: list[Cadence] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    pins: list[Pin] = field(default_factory=list)
    pinned_checks: list[Check] = field(default_factory=list)
    pinned: bool = False
    answers: dict[str, Json] = field(default_factory=dict)
    sample: dict[str, str] = field(default_factory=dict)
    read_by_others: list[str] = field(default_factory=list)
    python: Body | None = None
    model: str = ""
    memory: Recall | None = None
    debounce: float = 0
    timeout: float = 0
    complete: bool = False
    latest_by: dict[str, Path] = field(default_factory=dict)
    unwired: list[str] = field(default_factory=list)
    routes: list[str] = field(default_factory=list)
    english: bool = True
    scripted: bool = False
    pure: bool | None = None
    fold: Literal["upsert", "latest", "model", ""] = ""

    @property
    def name(self) -> str:
        return self.contract.name

    @property
    def gateway(self) -> bool:
        return self.contract.kind == "gateway"

    @property
    def purpose(self) -> list[Block]:
        return self.contract.section("Goal", INTRO, "Description")

    @property
    def upserts(self) -> bool:
        return self.gateway and not self.python and self.fold in ("upsert", "")

    @property
    def by_model(self) -> bool:
        """Whether a model writes any of the truth."""
        if self.python or self.gateway:
            return not self.python and self.fold == "model"
        fields = [f for part in self.parts.values() for f in part.fields]
        computed = self.computed
        for part in self.parts.values():
            blank = bool(part.name) and (not part.fields or part.key is not None)
            if part.name not in computed and (part.schema or blank or any(not f.cel for f in part.fields)):
                return True
        return not fields and not computed

    @property
    def computed(self) -> set[str]:
        """The top-level members that code computes whole."""
        fields = {f.path[0] for f in self.top.fields if f.cel and len(f.path) == 1}
        return fields | {part.name for part in self.facets if part.cel}

    @property
    def keyed(self) -> bool:
        return any(link.need.each for link in self.links)

    @property
    def top(self) -> Part:
        return self.parts[""]

    @property
    def facets(self) -> list[Part]:
        return [part for part in self.parts.values() if part.name]

    @property
    def collections(self) -> list[str]:
        return [part.name for part in self.facets if part.key]

    @property
    def members(self) -> list[str]:
        """The truth's top-level members, as far as the contract names them."""
        fields = [f.path[0] for f in self.top.fields if f.cel or not self.upserts]
        names = [*(part.name for part in self.facets), *fields, *(self.top.schema or {}).get("properties", ())]
        return list(dict.fromkeys(names))

    def fields(self) -> Iterator[tuple[Part, Field]]:
        return ((part, declared) for part in self.parts.values() for declared in part.fields)

    def decide(
        self, topic: Topic, outcome: str, origin: Origin, words: str, pin: str = "", *, open: bool = False
    ) -> None:
        self.decisions.append(Decision(topic, outcome, origin, words, pin, open))

    def pin(self, section: str, form: str = "", facet: str = "") -> None:
        self.pins.append(Pin(section, facet, form))

    def error(self, code: str, line: int, message: str) -> None:
        self.report("error", code, line, message)

    def warn(self, code: str, line: int, message: str) -> None:
        self.report("warning", code, line, message)

    def report(self, severity: Literal["error", "warning", "note"], code: str, line: int, message: str) -> None:
        self.diagnostics.append(Diagnostic(code, severity, self.name, self.contract.file, line, message))
