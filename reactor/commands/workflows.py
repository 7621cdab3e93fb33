"""`reactor workflow`: workflows on their own, with no contract and no ledger."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from reactor.app.bodies import Bodies
from reactor.bodies.modules import Modules
from reactor.bodies.steps import Steps, Stopped
from reactor.core.errors import ReactorError, UsageError
from reactor.core.files import TextError, read_text, require_replaceable, starting, write_out
from reactor.core.jsonvalue import Json, Object, decode
from reactor.core.plan import Body, Node
from reactor.core.records import Verdict
from reactor.core.render import Context, Render, RenderBody
from reactor.project.budgets import budget_of, tab_for
from reactor.project.project import Project
from reactor.workflows import Engine, EngineError, Event, Registry, Turn, Workflow, by_rule
from reactor.workflows.body import SpecDecider
from reactor.workflows.deciders import Decision
from reactor.workflows.errors import Finding
from reactor.workflows.program import faults

_SNAPSHOT_LIMIT = 64 << 20
_IS_A_SNAPSHOT = starting(rb'(?s)\s*\{.*"currentWorkflowId"')
_NO_CONTRACT = Node("workflow", Body("model"), {}, {})


def load(files: Sequence[Path]) -> tuple[Registry, list[Finding]]:
    registry = Registry()
    return registry, registry.register(*map(Workflow.load, files))


class Walk:
    """One call's part of a run. `project` has the model, if any. `verdict` answers the node at which it resumes."""

    def __init__(
        self, registry: Registry, project: Project | None, verdict: Verdict | None, warnings: list[Finding]
    ) -> None:
        self._registry, self._verdict, self._warnings = registry, verdict, warnings
        self._bodies = Bodies(project, project.models(), Modules(project.folder)) if project else None
        self._funds = None
        if project and self._bodies:
            self._funds = tab_for(project, self._bodies.models, budget_of(project).project.per_render)

    async def run(self, seeds: Object, resume: Path | None, save: Path | None) -> Object:
        if save:
            require_replaceable(save, _IS_A_SNAPSHOT)
        steps, path = Steps(Render(Context({}), funds=self._funds)), []

        async def person(place: Json, question: str, details: Object, options: Sequence[str]) -> Verdict | None:
            verdict, self._verdict = self._verdict, None
            if verdict and verdict.approved and verdict.choice not in (options or [""]):
                raise EngineError(f"it takes {'--choice, one of ' + ', '.join(options) if options else 'no --choice'}")
            return verdict

        def entered(event: Event) -> None:
            path.append({"workflow": event.data["workflow"].id, "node": event.data["node"].id})

        decider = SpecDecider(_NO_CONTRACT, Context({}), steps, self._gated, person)
        engine = Engine(self._registry, lambda turn: self._decide(turn, decider))
        engine.on("node:enter", entered)
        if resume:
            self._restore(engine, resume)
        else:
            engine.init(next(iter(self._registry)).id, seeds)
        try:
            result = await engine.run()
        finally:
            if self._bodies:
                await self._bodies.models.close()
        if save:
            write_out(save, [msgspec.json.format(msgspec.json.encode(engine.snapshot())), b"\n"], _IS_A_SNAPSHOT)
        root = engine.stack[-1].blackboard if engine.stack else engine.blackboard
        return (
            {"status": result.status, "ok": not result.error, "workflow": result.workflow.id, "node": result.node.id}
            | ({"error" if result.error else "reason": result.reason} if result.status != "completed" else {})
            | {"blackboard": root.values(), "path": path, "invocations": engine.invocations, "warnings": self._warnings}
            | {"cost": {"fresh": steps.cost.fresh, "reused": steps.cost.reused, "calls": steps.cost.calls}}
        )

    async def _decide(self, turn: Turn, decider: SpecDecider) -> Decision:
        """A spec is the rule decider's, unless this call brings a model or a verdict for it."""
        spec, node = turn.node.spec, turn.node
        if "suspend" in spec and not self._verdict:
            return by_rule(turn)
        if "suspend" in spec or spec.get("draft") is True or ("prompt" in spec and self._bodies):
            if fault := next(faults(turn.workflow, node), None):
                raise EngineError(fault[1])
            try:
                return await decider(turn)
            except Stopped as stopped:
                raise EngineError(str(stopped)) from None
        if "prompt" not in spec:
            return by_rule(turn)
        try:
            decision = by_rule(turn)
        except EngineError as error:
            raise EngineError(f"this step is a prompt. Pass --model to have it answered. As a rule, {error}") from None
        message = f"`{node.id}` has a prompt, and no model was asked. Pass --model."
        self._warnings.append(Finding("PROMPT_NOT_ASKED", turn.workflow.id, node.id, "prompt", message))
        return decision

    def _gated(self, node: Node) -> RenderBody:
        assert self._bodies
        return self._bodies.gated(node)

    def _restore(self, engine: Engine, file: Path) -> None:
        try:
            engine.restore(decode(read_text(file, _SNAPSHOT_LIMIT)))
        except (TextError, EngineError) as error:
            raise ReactorError(f"{file}: {error}") from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise ReactorError(f"{file} is not a snapshot: {error}. Give a file that --save wrote.") from None
        if engine.status == "completed":
            raise ReactorError(f"The run in {file} has completed. Leave out --resume to start another.")
        if self._verdict and "suspend" not in engine.node.spec:
            raise UsageError(f"The run stands at `{engine.node.id}`, which asks nobody. Resume it with no answer.")
