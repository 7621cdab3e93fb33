"""A change on trial, and compiling its contracts: with no model, no lock and nothing written."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from reactor.contract.discover import contract_files
from reactor.contract.parse import parse
from reactor.core.errors import ContractError, ReactorError
from reactor.core.files import TextError, decode_text, read_text
from reactor.core.plan import Body, Plan
from reactor.planner.planner import Planner, with_body
from reactor.project.project import Project
from reactor.sources import offers
from reactor.sources.guide import Guide
from reactor.sources.items import Items
from reactor.workflows.program import drafter_of

_CONTRACT_LIMIT = 1 << 20


@dataclass(frozen=True, slots=True)
class Trial:
    """`evidence` reads the items by their gateway's guide. `contracts` has the text of edited files, by file name."""

    node: str | None = None
    key: str | None = None
    facet: str | None = None
    evidence: Callable[[Guide], Items] | None = None
    snapshot: bool = False
    contracts: Mapping[str, str] = field(default_factory=dict)
    depth: int | None = None

    @property
    def supposes(self) -> bool:
        """Whether it only takes a node to change."""
        return self.node is not None and self.evidence is None and not self.contracts


def as_evidence(evidence: object) -> Callable[[Guide], Items] | None:
    """One item or a list, as a trial's evidence."""
    return None if evidence is None else partial(offers.given, evidence)


def read_contract(path: Path) -> str:
    try:
        return read_text(path, _CONTRACT_LIMIT)
    except TextError as error:
        raise ReactorError(f"{path}:{error.line}: {error}") from None


class _TrialPlanner(Planner):
    """A contract on trial may come over HTTP, so it loads no module that the project's own contracts do not."""

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self._loaded: dict[str, Body] = {}
        self._on_trial = False

    async def put(self, contracts: Mapping[str, str]) -> None:
        """Each takes the place of the contract that has its name or id."""
        with suppress(ContractError):  # which the trial may mend
            await self.draft()
        self._on_trial = True
        for file, source in contracts.items():
            if len(source) > _CONTRACT_LIMIT:
                raise ReactorError(f"{file} is larger than the limit of {_CONTRACT_LIMIT >> 20} MiB. Split it.")
            tried, notes = parse(decode_text(source.encode(errors="replace")), file)
            names = {name for contract in tried for name in (contract.name, contract.id) if name}
            replaced = [old for old in self._contracts if names & {old.name, old.id}]
            self._contracts = [old for old in self._contracts if old not in replaced] + tried
            self._notes += notes

    def _python(self, reference: str) -> Body:
        if not self._on_trial:
            self._loaded[reference] = super()._python(reference)
        return self._loaded.get(reference) or Body("python", reference)


async def edited_plan(project: Project, contracts: Mapping[str, str]) -> tuple[Plan | None, dict[str, bool]]:
    """The plan of the contracts as they are now, if there are any.

    With it come the nodes that have new questions for the model, and for each whether its own words changed.
    """
    if not contracts and not any(contract_files(project.folder)):
        return None, {}
    planner = _TrialPlanner(project)
    if contracts:
        await planner.put(contracts)
    await planner.draft()
    recorded = {node.identity: node for node in (planner.recorded.nodes if planner.recorded else ())}
    nodes = []
    for node in planner.plan.nodes:
        # A program's `renders` are in no contract, and are taken to stay.
        body = (drafter_of(was) or was).body if (was := recorded.get(node.identity)) else None
        if any(decision.open for decision in node.decisions):  # the model may yet find it a producer
            node = replace(node, unwired=())
        nodes.append(with_body(node, body) if body and body.kind == "python" and not body.function else node)
    unsure = {}
    for node in nodes:
        was = recorded.get(node.identity)
        if any(decision.open for decision in node.decisions) and not (was and was.fingerprint == node.fingerprint):
            unsure[node.name] = was is None or was.words != node.words
    return Plan(tuple(nodes)), unsure
