"""Compiling a project: gathering earlier answers and samples, and recording the plan."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from reactor.bodies.code import code_fingerprint
from reactor.bodies.modules import Modules
from reactor.bodies.python import RenderFunction
from reactor.compiler.draft import Draft
from reactor.compiler.feature import Compile, Feature
from reactor.compiler.gateways import sample_fields
from reactor.compiler.grants import read_grant
from reactor.compiler.lock import read_lock, write_lock
from reactor.compiler.pins import Edit, differences, edits_for
from reactor.compiler.questions import Questions, held_guesses
from reactor.contract.discover import load_contracts
from reactor.contract.parse import Contract
from reactor.core.clock import Clock
from reactor.core.errors import ContractError, Diagnostic, ModelError, NotFoundError, ReactorError, suggest
from reactor.core.jsonvalue import Json, encode
from reactor.core.plan import Body, Grant, Node, Plan
from reactor.core.records import FREE, Compiled, Cost, Unit
from reactor.ledger.history import History
from reactor.ledger.writer import Writer
from reactor.models.client import Models
from reactor.models.local.cache import cached_model
from reactor.models.settings import LOCAL
from reactor.planner.stages import Compilation, compile_plan
from reactor.project.budgets import tab_for
from reactor.project.project import Project
from reactor.scripts.cases import Case
from reactor.scripts.compile import compiled_cases
from reactor.workflows.program import drafter_of, unattended, with_workflows, workflows_of

_SAMPLE_ITEMS = 200


class _Paid(msgspec.Struct):
    """An answer that no plan holds yet. It is kept, so that an interrupted compile is not paid for twice."""

    question: str
    answer: Json
    cost: Cost


class Planner:
    """With `force`, every question is asked again. `tests` and `besides` are as in `Compile`."""

    def __init__(
        self, project: Project, *, force: bool = False, tests: bool = False, besides: Sequence[Path] = ()
    ) -> None:
        self._project, self._force, self._tests, self._besides = project, force, tests, besides
        self._paid_file = project.state / "answers.jsonl"
        self.modules = Modules(project.folder)
        self._contracts, notes = load_contracts(project.folder)
        self._notes = [*notes, *project.config_file.warnings]
        with project.reading() as ledger:
            compiled = ledger.compiled()
        self.recorded = compiled[1] if compiled else None
        self.locked: Plan | None = None
        with suppress(*([ReactorError] if force else [])):
            self.locked = read_lock(project.folder)
        earlier = [node for plan in (self.recorded, self.locked) if plan for node in plan.nodes]
        self._memo = {question: answer for node in earlier for question, answer in node.answers.items()}
        self._memo |= {paid.question: paid.answer for paid in self._paid()}
        self._held = list(held_guesses(earlier))
        self._samples = {node.name: node.sample for node in earlier if not force}
        for gateway in project.config.gateways:
            if gateway.connector and gateway.connector.items and not self._samples.get(gateway.node):
                self._samples[gateway.node] = sample_fields(gateway.connector.items[:_SAMPLE_ITEMS])
        self.plan = Plan(())
        self.diagnostics: list[Diagnostic] = []
        self.costs: dict[str, Cost] = {}
        self.unanswered = self._unconfirmed = 0
        self._drafts: list[Draft] = []
        self.features: dict[str, Feature] = {}
        self.watched: set[Path] = set()

    def sample(self, node: str | None, items: list[Json]) -> None:
        """Shows compile some evidence for one gateway, or with no name for the only one."""
        gateways = [contract.name for contract in self._contracts if contract.kind == "gateway"]
        if node is None and len(gateways) != 1:
            raise ReactorError(
                f"Say which gateway the sample is for, as in --sample NODE=FILE. {suggest('', gateways)}"
            )
        if node is not None and node not in gateways:
            raise NotFoundError(f"There is no gateway `{node}`. {suggest(node, gateways)}")
        self._samples[node or gateways[0]] = sample_fields(items[:_SAMPLE_ITEMS])

    def sample_arrivals(self) -> None:
        """Gives each gateway that has no sample yet the first evidence that it stored."""
        with self._project.reading() as ledger:
            for contract in self._contracts:
                if contract.kind == "gateway" and not self._samples.get(contract.name):
                    items = (
                        item for *_, delivery in History(ledger).deliveries(contract.name) for item in delivery.items
                    )
                    self._samples[contract.name] = sample_fields(islice(items, _SAMPLE_ITEMS))

    async def draft(self) -> None:
        """Compiles from earlier answers alone. It writes nothing, and finds a broken contract at no cost."""
        await self._compile(Questions({}) if self._force else Questions(self._memo, held=self._held))

    def has_questions_for(self, models: Models) -> bool:
        """A guess is put to a model that is there. It is no reason to demand a key, or to download one."""
        if self.unanswered or not self._unconfirmed:
            return bool(self.unanswered) and models.may_answer
        with suppress(ModelError):
            models.require_ready()
            absent = models.endpoint.provider == LOCAL and not (models.endpoint.gguf or cached_model().exists())
            return models.may_answer and (not absent or models.cassettes is not None)
        return False

    async def finish(self, models: Models, progress: Callable[[str], None], clock: Clock | None = None) -> None:
        """Asks what `draft` left open."""
        if self.has_questions_for(models):
            # Offline, forcing would only swap good answers for defaults.
            fresh = self._force and models.live
            models = models.within(tab_for(self._project, models, clock=clock))
            memo, held = ({}, []) if fresh else (self._memo, self._held)
            await self._compile(Questions(memo, models, self._keep, progress, fresh, held))
        elif self._force:
            await self._compile(Questions(self._memo, held=self._held))

    async def pin(self) -> list[Edit]:
        """Writes the decisions into the contracts, once it is sure that these alone give the same plan."""
        folder = self._project.folder
        if not (edits := edits_for(folder, self._drafts)):
            return []
        contracts, _ = load_contracts(folder, {edit.file: edit.text for edit in edits})
        questions = Questions({})
        try:
            pinned = await self._compiled(contracts, questions, {})
            faults = differences(self.plan, pinned.plan)
        except ContractError as error:
            faults = [f"{fault.file}: {fault.message}" for fault in error.diagnostics if fault.severity == "error"]
        if faults or questions.unanswered or questions.unconfirmed:
            cause = faults[0] if faults else "a question would still be open"
            remedy = "`reactor compile --explain` shows the forms, to write by hand."
            raise ReactorError(f"Nothing was pinned, because the plan would not be the same ({cause}). {remedy}")
        for edit in edits:
            edit.write(folder)
        self._contracts, costs = contracts, self.costs
        await self._compile(questions)
        self.costs = costs
        return edits

    @property
    def fresh(self) -> bool:
        """Whether the lock has this plan."""
        return self.plan.runs_as(self.locked)

    @property
    def cases(self) -> list[Case]:
        """The tests, if they were asked for."""
        return [dataclasses.replace(case, node=unattended(case.node)) for case in compiled_cases(self.features)]

    def declared(self, node: str) -> Grant | None:
        """What the node's contract declares, which the plan leaves out where nothing would use it."""
        return next((read_grant(c, self._project.host, []) for c in self._contracts if c.name == node), None)

    def write_lock(self) -> None:
        if self.plan != self.locked:
            write_lock(self._project.folder, self.plan)

    def record(self, ledger: Writer, plan: Plan) -> str:
        """Leaves the compile's receipt, if there is anything new to say. Returns the hash of the plan's entry."""
        cost = sum((paid.cost for paid in self._paid()), FREE)
        current = ledger.read.head("plan", Unit(""))
        if current and current[0].data == plan.hash and not cost.calls:
            return current[1]
        earlier = ledger.read.compiled()
        entry_hash = ledger.append(Compiled(cost, plan.renames(earlier[1]) if earlier else {}), plan)
        ledger.commit()
        self._paid_file.unlink(missing_ok=True)
        return entry_hash

    async def _compile(self, questions: Questions) -> None:
        done = await self._compiled(self._contracts, questions, self._samples)
        self.plan, self.diagnostics, self._drafts, self.features = done
        self.costs, self.unanswered, self._unconfirmed = questions.costs, questions.unanswered, questions.unconfirmed

    async def _compiled(
        self, contracts: list[Contract], questions: Questions, samples: Mapping[str, dict[str, str]]
    ) -> Compilation:
        project, gateways = self._project, self._project.config.gateways
        compile = Compile(
            project.folder,
            contracts,
            list(self._notes),
            questions,
            self._python,
            project.host,
            samples,
            id_fields={g.node: g.connector.id_field for g in gateways if g.connector and g.connector.id_field},
            besides=self._besides,
            tests=self._tests,
            watched=self.watched,
        )
        return await compile_plan(compile)

    def _python(self, reference: str) -> Body:
        return Body("python", reference, self.modules.fingerprint(reference))

    def _keep(self, question: str, answer: Json, cost: Cost) -> None:
        with suppress(OSError), self._paid_file.open("ab") as file:
            file.write(encode(_Paid(question, answer, cost)) + b"\n")

    def _paid(self) -> list[_Paid]:
        found = []
        with suppress(OSError):
            for line in self._paid_file.read_bytes().splitlines():
                with suppress(msgspec.DecodeError):  # the last line of a killed compile
                    found.append(msgspec.json.decode(line, type=_Paid))
        return found


def with_renders(plan: Plan, renders: Mapping[str, RenderFunction]) -> Plan:
    """The plan with these functions as the bodies of the nodes that they name."""
    replaced = {}
    for name, function in renders.items():
        if not callable(function):
            raise ReactorError(f"`renders[{name!r}]` must be a function, not {type(function).__name__}.")
        replaced[plan.node(name).name] = with_body(plan.node(name), Body("python", code=code_fingerprint(function)))
    return Plan(tuple(replaced.get(node.name, node) for node in plan.nodes)) if replaced else plan


def with_body(node: Node, body: Body) -> Node:
    if drafter := drafter_of(node):  # a function must not take the place of an approval
        return with_workflows(with_body(drafter, body), workflows_of(node.body))
    if not node.words:  # a blank contract waits for a function such as this
        node = replace(node, unwired=())
    if node.body.kind != "computed":
        return replace(node, body=body).sealed()
    # Where the computed fields were the whole body, the function has to give them.
    plain = {field.path[0]: (field.schema if len(field.path) == 1 else None) or {} for field in node.computed}
    schema = node.schema | {"properties": plain | node.schema.get("properties", {}), "required": list(plain)}
    return replace(node, body=body, computed=(), schema=schema).sealed()
