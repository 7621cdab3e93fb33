"""A change on trial, and compiling its contracts, with no lock and no plan recorded."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import replace

from reactor.bodies.modules import Modules
from reactor.contract.discover import contract_files, load_contracts
from reactor.contract.parse import SUFFIX, parse
from reactor.core.errors import ContractError, NotFoundError, ReactorError
from reactor.core.files import TextError, decode_text, read_text
from reactor.core.jsonvalue import Json, Object
from reactor.core.plan import Body, Grant, Node, Plan
from reactor.core.records import FREE, Cost
from reactor.models.client import Models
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
        self.saved, self.tried = Plan(()), set[str]()

    async def put(self, contracts: Mapping[str, str], meant: str = "") -> None:
        """Each takes the place of the contract that has its name or id. One that states no name is the node `meant`."""
        with suppress(ContractError):  # which the trial may mend
            await self.draft()
        self._on_trial, self.saved = True, self.plan
        for file, source in contracts.items():
            if len(source) > _CONTRACT_LIMIT:
                raise ReactorError(f"{file} is larger than the limit of {_CONTRACT_LIMIT >> 20} MiB. Split it.")
            tried, notes = parse(written := decode_text(source.encode(errors="replace")), file)
            if meant and tried and parse(written, meant + SUFFIX)[0][0].name == meant:
                tried[0].name = meant
            names = {name for contract in tried for name in (contract.name, contract.id) if name}
            self.tried |= names
            replaced = [old for old in self._contracts if names & {old.name, old.id}]
            self._contracts = [old for old in self._contracts if old not in replaced] + tried
            # A copy that lies in the project is not misnamed, since it is meant to be tried and not run.
            copy = ("misnamed", Path(file).name)
            self._notes = [note for note in self._notes if (note.code, Path(note.file).name) != copy] + notes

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
    return _as_drafted(planner)


def _as_drafted(planner: Planner) -> tuple[Plan, dict[str, bool]]:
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


@dataclass(frozen=True, slots=True)
class Candidate:
    """The node with this `name` in `plan` is on trial. Compiling it had a `cost`."""

    plan: Plan
    name: str
    cost: Cost
    modules: Modules
    declared: Callable[[str], Grant | None]


async def candidate_for(
    project: Project, node: Node, contracts: Mapping[str, str], models: Models | None, progress: Callable[[str], None]
) -> Candidate:
    """The contracts as they are now, with these in place of some. Compile's answers are kept for when it is adopted."""
    planner = _TrialPlanner(project)
    if contracts:
        await planner.put(contracts, node.name)
        if not planner.tried & {node.name, node.id}:
            raise ReactorError(
                f"{', '.join(contracts)} has no contract for `{node.name}`. Give it `name: {node.name}`."
            )
    await planner.draft()
    if models:
        await planner.finish(models, progress)
    plan, _ = _as_drafted(planner)
    if not (tried := next((n for n in plan.nodes if node.identity == n.identity or node.name == n.name), None)):
        raise NotFoundError(f"The contracts no longer have `{node.name}`. Put it back, or give a candidate for it.")
    saved = [other for other in planner.saved.nodes if other.name == tried.name]
    if contracts and (more := sorted(set(_powers(to_builtins(tried))) - set(_powers(to_builtins([node, *saved]))))):
        raise ReactorError(
            f"The candidate uses {', '.join(more)}, which the saved contract does not. A trial may not add to what "
            "a node can run or reach. Save that part of the edit first."
        )
    return Candidate(plan, tried.name, sum(planner.costs.values(), FREE), planner.modules, planner.declared)


def contract_text(project: Project, node: Node) -> tuple[str, str]:
    """The name and the text of the file that has a node's contract."""
    for contract in load_contracts(project.folder)[0]:
        if node.identity == (contract.id or contract.name):
            return contract.file, read_contract(project.folder / contract.file)
    raise NotFoundError(f"No file of the project has a contract for `{node.name}` now.")


def parts_of(value: Json) -> Iterator[Object]:
    """Every object in a plan or a node, at any depth, as a script's functions are."""
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        yield from parts_of(inner)


def _powers(value: Json) -> Iterator[str]:
    for part in parts_of(value):
        if part.get("kind") == "python" and isinstance(part.get("function"), str):
            yield f"the function `{part['function']}`"
        if isinstance(grant := part.get("grant"), dict):
            yield from (f"`{name}`" for kind in ("tools", "skills", "environment") for name in grant.get(kind, ()))
