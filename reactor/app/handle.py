"""The Python interface: `async with reactor(...) as r`."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from reactor.app import corrections, trials
from reactor.app.bodies import PythonTools
from reactor.app.runtime import Runtime, running
from reactor.app.startup import Options
from reactor.bodies.python import RenderFunction
from reactor.contract.forms import seconds
from reactor.core.clock import Clock
from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import normal
from reactor.core.records import Verdict
from reactor.engine.calls import Call, Report
from reactor.ledger.history import History
from reactor.memory.memory import Memory
from reactor.planner.trials import Trial, as_evidence, read_contract
from reactor.project.project import Project
from reactor.project.writing import log
from reactor.queries import status
from reactor.queries.approvals import pending, verdict_of
from reactor.queries.corrections import corrections_of
from reactor.queries.questions import Questions
from reactor.queries.receipts import described
from reactor.queries.truths import NoTruth, gaps_in, locate, published, read_file, truth


class Ledger:
    def __init__(self, project: Project) -> None:
        self._project = project

    def all(self) -> list[dict[str, Any]]:
        """Every receipt, oldest first, as `reactor receipts list --json` gives them."""
        with self._project.reading() as ledger:
            return described(History(ledger).receipts())


class Reactor:
    """A running project. `reactor()` makes one."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.ledger = Ledger(runtime.project)
        self.memory = Memory(runtime.project, runtime.engine.write, runtime.options.clock, "python")
        self._questions = Questions(runtime.project, runtime.engine.write, runtime.options.clock)

    async def ingest(self, node: str, evidence: object, *, snapshot: bool = False) -> Report:
        """Stores one item or a list, and returns once all that it woke is settled and durable."""
        return await self._runtime.ingest(Call(), node, evidence, "python", snapshot).settled()

    async def trigger(self, node: str, *, key: str | None = None, force: bool = False) -> Report:
        """Looks at a node again, which retries a failure. With `force` it renders regardless."""
        return await self._runtime.trigger(Call(), node, key, force).settled()

    def approvals(self) -> list[dict[str, Any]]:
        """What waits for a person, as `reactor approvals --json` gives it."""
        with self._runtime.project.reading() as ledger:
            return pending(ledger)

    async def approve(self, approval: str, *, by: str | None = None, note: str = "", choice: str = "") -> Report:
        """Lets a waiting render go on, and returns once settled."""
        return await self._decide(verdict_of(approval, True, by, note, choice))

    async def reject(self, approval: str, *, by: str | None = None, note: str = "") -> Report:
        return await self._decide(verdict_of(approval, False, by, note))

    async def _decide(self, verdict: Verdict) -> Report:
        return await self._runtime.decide(Call(), verdict).settled()

    async def correct(
        self,
        node: str,
        values: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        *,
        key: str | None = None,
        by: str | None = None,
        note: str = "",
        undo: bool = False,
    ) -> Report:
        """Sets fields of a truth, or with `undo` withdraws that. Given a list, each row has its own `key`."""
        given = None if values is None else normal(values)
        request = corrections.Request(node, given, None if key is None else str(key), by, note, undo)
        return await self._runtime.correct(request)[0].settled()

    def corrections(self, node: str | None = None, key: str | None = None) -> list[dict[str, Any]]:
        """Those that are in force, standing or lapsed, as `reactor corrections --json` gives them."""
        with self._runtime.project.reading() as ledger:
            return corrections_of(ledger, node, None if key is None else str(key))

    async def eval(
        self,
        node: str,
        *,
        contract: str | PathLike[str] | None = None,
        model: str | None = None,
        sample: int = 0,
        min: float | None = None,
        estimate: bool = False,
        learn: float | None = None,
    ) -> dict[str, Any]:
        """Scores a node against its corrections, as `reactor eval --json` does. `contract` is text, or a `Path`."""
        text = read_contract(Path(contract)) if isinstance(contract, PathLike) else contract
        request = trials.Request(node, text, model, sample, min, estimate, learn=learn)
        return await self._runtime.evaluate(request)

    async def prune(self, older_than: str) -> dict[str, Any]:
        """Drops the evidence and earlier truths older than an age such as `90d`, as `reactor prune --json` does."""
        return await self._runtime.prune(seconds(older_than))

    def files(self, node: str, key: str | None = None) -> dict[str, bytes]:
        """The files published with the committed truth, by name."""
        with self._runtime.project.reading() as ledger:
            hashes = published(ledger, *locate(self._runtime.plan, node, None if key is None else str(key)))
            return {name: read_file(ledger, content) for name, content in hashes.items()}

    def truth(self, node: str, key: str | None = None) -> Any:
        """The committed truth, or None if there is none. A keyed node gives key → truth."""
        with self._runtime.project.reading() as ledger:
            try:
                return truth(ledger, *locate(self._runtime.plan, node, None if key is None else str(key)))
            except NoTruth:
                return None

    def missing(self, node: str, key: str | None = None) -> list[str]:
        """The first 20 failed or suspended nodes and instances that a truth rests on. With any, it is partial."""
        found, key = locate(self._runtime.plan, node, None if key is None else str(key))
        with self._runtime.project.reading() as ledger:
            missing = gaps_in(ledger, self._runtime.plan).missing(found.name, key if found.keyed else None)
        return [unit["node"] for unit in missing.get("missing", ())]

    def status(self) -> dict[str, Any]:
        """Where each node and source stands, as `reactor status --json` gives it."""
        with self._runtime.project.reading() as ledger:
            return status.status(ledger, self._runtime.project)

    async def why(
        self,
        node: str,
        key: str | None = None,
        *,
        field: str | None = None,
        at: int | str | None = None,
        depth: int | None = None,
    ) -> dict[str, Any]:
        """What moved a truth last, or led to a reasoning node, as `reactor why --json` gives it."""
        key, at = (None if given is None else str(given) for given in (key, at))
        return await self._questions.why(node, key, field, at, depth)

    async def what_if(
        self,
        node: str | None = None,
        evidence: object = None,
        *,
        snapshot: bool = False,
        contracts: Mapping[str, str] | None = None,
        key: str | None = None,
        field: str | None = None,
        depth: int | None = None,
    ) -> dict[str, Any]:
        """What a change would set off, as `reactor what-if --json` gives it. `contracts` is file name → text."""
        trial = Trial(
            node, None if key is None else str(key), field, as_evidence(evidence), snapshot, contracts or {}, depth
        )
        return await self._questions.what_if(trial)


@asynccontextmanager
async def reactor(
    contracts: str | PathLike[str] = ".",
    *,
    directory: str | PathLike[str] | None = None,
    renders: Mapping[str, RenderFunction] | None = None,
    tools: Mapping[str, Sequence[object]] | None = None,
    model_settings: object = None,
    offline: bool = False,
    concurrency: int | None = None,
    clock: Clock | None = None,
) -> AsyncIterator[Reactor]:
    """Compiles the project, takes its state `directory`, and settles whatever is behind."""
    if concurrency is not None and concurrency < 1:
        raise ReactorError(f"`concurrency` must be 1 or more, not {concurrency}.")
    project = Project(Path(contracts).resolve(), None if directory is None else Path(directory).resolve(), offline)
    options = Options("a Python program", renders or {}, concurrency, clock or Clock(), stays=True, wait=2.0)
    project.model_settings = model_settings
    async with running(project, replace(options, tools=PythonTools(tools))) as runtime:
        for diagnostic in runtime.diagnostics:
            log.warning("%s", diagnostic)
        await runtime.resume(Call()).settled()
        yield Reactor(runtime)
