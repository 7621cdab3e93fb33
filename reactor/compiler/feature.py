"""The part that a kind of body takes in a compile."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reactor.compiler.assemble import assemble
from reactor.compiler.draft import Draft
from reactor.compiler.questions import Questions
from reactor.contract.parse import Contract
from reactor.core.errors import Diagnostic
from reactor.core.plan import Body, Grant, Node
from reactor.tools.host import Host


class Feature:
    """One is made for each compile. The stages call these methods in the order written, and each does nothing here."""

    def __init__(self, compile: "Compile") -> None:
        self.compile = compile

    def contracts(self) -> list[Contract]:
        """Those of the nodes that it declares in files of its own."""
        return []

    def after_reading(self, drafts: list[Draft]) -> None:
        """The exact forms are read, and the model has been asked nothing."""

    def before_wiring(self, drafts: list[Draft]) -> None:
        """Each truth has its shape."""

    def after_wiring(self, drafts: list[Draft]) -> None:
        """This is the last chance to give a draft a need."""

    async def before_checks(self, drafts: list[Draft]) -> None:
        """The drafts are in order, and it is known which are keyed."""

    async def node(self, draft: Draft, node: Node) -> Node:
        """`node` with this feature's body, if the draft asks for one. A node that it changes must be `sealed` anew."""
        return node

    async def finish(self, drafts: Mapping[str, Draft], nodes: Mapping[str, Node]) -> None:
        """Every node is whole, so this can report what takes several nodes to see."""


@dataclass(slots=True)
class Compile:
    """What the stages and the features of one compile share."""

    folder: Path
    contracts: list[Contract]
    diagnostics: list[Diagnostic]
    questions: Questions
    python: Callable[[str], Body]  # gives the body that a `module:function` names
    host: Host
    samples: Mapping[str, dict[str, str]]  # by gateway
    id_fields: Mapping[str, str]  # by gateway
    besides: Sequence[Path]  # files that a command named, which need not be in the project
    tests: bool  # whether the `kind: test` contracts are compiled too
    watched: set[Path]  # a feature adds the files that contracts name, so that `serve` takes up their edits
    inner: list[Draft] = field(default_factory=list)  # a feature adds the drafts that it makes inside a body
    grants: dict[int, Grant | None] = field(default_factory=dict)  # by the `id()` of a contract

    def assemble(self, draft: Draft, contract: Contract) -> Node:
        """The draft as a node, with the tools that `contract` declares."""
        return assemble(draft).granted(self.grants[id(contract)])
