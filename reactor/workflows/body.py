"""A render by a workflow. Each try walks it from its entry, and the journal has the steps and verdicts so far."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import TypeAlias

from msgspec.structs import replace

from reactor.bodies.steps import Steps, Stopped
from reactor.contract.forms import type_schema
from reactor.core.jsonvalue import Json, Object, encode
from reactor.core.plan import Body, Check, Node
from reactor.core.records import Verdict
from reactor.core.render import Choice, Context, Failed, Outcome, Render, RenderBody
from reactor.dataflow.answers import overlaid
from reactor.dataflow.cel import expression
from reactor.dataflow.gate import Gate
from reactor.models.prompt import fenced
from reactor.workflows.blackboard import SEEDED
from reactor.workflows.deciders import Advance, Complete, Decision, Suspend, Turn, by_rule, only
from reactor.workflows.engine import Engine
from reactor.workflows.errors import EngineError
from reactor.workflows.program import VERDICT, Spec, drafter_of, is_refusal, keys_written, spec_of, workflows_of
from reactor.workflows.shapes import Edge
from reactor.workflows.workflow import Registry

_EDGE, _WHY = "next_edge", "next_edge_reason"
Person: TypeAlias = Callable[[Json, str, Object, Sequence[str]], Awaitable[Verdict | None]]
_LARGEST_SHOWN = 8000


class WorkflowBody:
    """`gated` gives the body of a step's node, behind that node's gate."""

    def __init__(self, node: Node, gated: Callable[[Node], RenderBody]) -> None:
        workflows = workflows_of(node.body)
        self._node, self._gated, self._root, self._registry = node, gated, workflows[0].id, Registry(*workflows)

    async def __call__(self, render: Render) -> Outcome:
        steps = Steps(render)
        return await steps.run(lambda: self._walk(render.context, steps))

    async def _walk(self, context: Context, steps: Steps) -> Object:
        beside = {"item": context.item, "key": context.key, "prior": context.prior}
        beside = {name: value for name, value in beside.items() if value is not None and name not in context.inputs}
        decider = SpecDecider(self._node, context, steps, self._gated, steps.ask, unlisted=beside)
        engine = Engine(self._registry, decider)
        engine.init(self._root, context.inputs | beside)
        while (result := await engine.step()).status != "completed":
            if result.error:
                raise result.error if isinstance(result.error, Stopped) else Stopped(Failed(result.reason))
            await asyncio.sleep(0)  # rules never wait, and the service must go on answering
        written = {e.key: e.value for e in engine.blackboard.local() if e.source.node_id != SEEDED and e.key != VERDICT}
        # The rest is scratch work, which must wake no subscriber.
        declared = self._node.schema.get("properties", {})
        return {
            key: value for key, value in written.items() if not declared or key in declared or key in decider.drafted
        }


class SpecDecider:
    """Has a rule, the model or a person pick each move of one run, as the node's spec says.

    `gated` gives the body of a step's node, and `person` None if nobody has answered yet.
    The seeds in `unlisted` are shown only to a node that names them.
    """

    def __init__(
        self,
        contract: Node,
        context: Context,
        steps: Steps,
        gated: Callable[[Node], RenderBody],
        person: Person,
        unlisted: Collection[str] = (),
    ) -> None:
        self._contract, self._context, self._steps = contract, context, steps
        self._gated, self._person, self._unlisted = gated, person, unlisted
        self._turns = 0
        self.drafted: Object = {}

    async def __call__(self, turn: Turn) -> Decision:
        self._turns += 1
        spec = spec_of(turn.node)
        if spec.suspend is not None:
            return await self._ask_person(turn, spec, spec.suspend)
        if spec.prompt is not None:
            return await self._ask_model(turn, spec, spec.prompt)
        if spec.draft:
            edge = _sole(turn, spec.among(turn.valid_edges))
            await self._draft(turn)
            decision = _going(edge, [*self.drafted.items(), *spec.written])
        else:
            decision = by_rule(turn)
        if isinstance(decision, Advance):
            self._note_fork(turn, turn.node.description, decision.edge, "rule")
        return decision

    async def _draft(self, turn: Turn) -> None:
        if not (drafter := drafter_of(self._contract)):
            raise EngineError("`draft` runs a contract's own body, and here there is no contract")
        context, verdict = self._context, turn.blackboard.get(VERDICT)
        if self.drafted and isinstance(verdict, dict) and verdict.get("approved") is False:
            drafter = _revised(drafter, self.drafted, verdict.get("note", ""))
        identity = [drafter.fingerprint, context.inputs, context.item, context.key, context.prior]
        # Code may read more than that, so only a model's draft is offered to other renders.
        place = None if drafter.body.kind == "model" else self._turns
        self.drafted = await self._steps.once(turn.node.id, identity, self._gated(drafter), context, place)
        if corrected := self._steps.corrected:  # later steps, and the person who approves, see what will commit
            self.drafted = Gate(drafter).corrected(corrected).admit(self.drafted, context)

    async def _ask_model(self, turn: Turn, spec: Spec, prompt: str) -> Decision:
        edges, answer = spec.among(turn.valid_edges), {}
        fork, edge = (edges, None) if edges[1:] else ([], _sole(turn, edges))
        if fork or spec.answers(turn.node):
            node, seen = _prompted(self._contract, turn, spec, fork), self._view(turn, spec)
            answer = await self._steps.once(turn.node.id, [node.fingerprint, seen], self._gated(node), Context(seen))
            corrected = {key: value for key, value in self._steps.corrected.items() if key in spec.answers(turn.node)}
            answer = overlaid(answer, corrected, self._contract.schema)
        edge = answer[_EDGE] if fork else edge
        if edge is not None:
            self._note_fork(turn, prompt, edge, "model" if fork else "rule", answer[_WHY] if fork else "")
        return _going(edge, [*((key, answer[key]) for key in spec.answers(turn.node) if key in answer), *spec.written])

    async def _ask_person(self, turn: Turn, spec: Spec, question: str) -> Decision:
        onward = spec.among([edge for edge in turn.valid_edges if not is_refusal(edge)])
        options, edge = ([edge.id for edge in onward], None) if onward[1:] else ([], _sole(turn, onward))
        place = [self._turns, turn.workflow.id, turn.node.id]
        if not (verdict := await self._person(place, question, self._view(turn, spec, _LARGEST_SHOWN), options)):
            return Suspend(question)
        said = {"approved": verdict.approved, "by": verdict.by, "note": verdict.note}
        writes: list[tuple[str, Json]] = [(key, said) for key in (VERDICT, spec.output_key) if key]
        chosen = (verdict.choice or "approve") if verdict.approved else "reject"
        self._steps.choices.append(
            Choice(question, (*(options or ["approve"]), "reject"), chosen, verdict.by, verdict.note)
        )
        if verdict.approved:
            return _going(verdict.choice or edge, [*writes, *spec.written])
        if refusal := next(filter(is_refusal, turn.valid_edges), None):
            return Advance(refusal.id, writes)
        raise Stopped(Failed(f"rejected by {verdict.by}: {verdict.note or 'no reason was given'}"))

    def _view(self, turn: Turn, spec: Spec, largest_seed: int | None = None) -> Object:
        """What the node declares that it reads, or else the blackboard."""
        blackboard = turn.blackboard
        if declared := spec.reads(turn.node):
            return {key: blackboard.get(key) for key in declared if blackboard.has(key)}
        written = {entry.key for entry in blackboard.entries() if entry.source.node_id != SEEDED}
        return {
            key: value
            for key, value in blackboard.values().items()
            if key in written or not (key in self._unlisted or (largest_seed and len(encode(value)) > largest_seed))
        }

    def _note_fork(self, turn: Turn, question: str, chosen: str, by: str, reason: str = "") -> None:
        if turn.workflow.outgoing(turn.node.id)[1:]:
            options = tuple(edge.id for edge in turn.valid_edges)
            self._steps.choices.append(
                Choice(question or f"Where to from `{turn.node.id}`?", options, chosen, by, reason)
            )


def _prompted(contract: Node, turn: Turn, spec: Spec, fork: Sequence[Edge]) -> Node:
    """The contract, narrowed to one step. It writes the step's keys, and can pick no edge but those of `fork`."""
    answers, maintained = spec.answers(turn.node), contract.schema.get("properties", {})
    members = {key: type_schema(spec.types[key]) if key in spec.types else maintained.get(key) for key in answers}
    members = {key: schema or {"type": "string"} for key, schema in members.items()}
    optional = {output.key for output in turn.node.outputs if not output.guaranteed}
    optional |= maintained.keys() - set(contract.schema.get("required", ()))
    fields = [f"`{key}`" + f": {words}" * bool(words) for key, words in answers.items()]
    if fork:
        members |= {_WHY: {"type": "string"}, _EDGE: {"type": "string", "enum": [edge.id for edge in fork]}}
        ways = "".join(f"\n  - `{edge.id}`: {_where(turn, edge)}" for edge in fork)
        fields += [f"`{_WHY}`: why, in one short sentence", f"`{_EDGE}`: the way to go on, which is one of:{ways}"]
    unsaid = {"Execution"} | (set() if maintained.keys() & answers.keys() else {"Maintains"})
    words = {name: text for name, text in contract.words.items() if name not in unsaid}
    words["This step"] = f"{spec.prompt}\n\nDo this step alone, and answer with just these:\n- " + "\n- ".join(fields)
    schema: Object = {"type": "object", "properties": members, "required": [k for k in members if k not in optional]}
    schema |= {"$defs": contract.schema["$defs"]} if "$defs" in contract.schema else {}
    collections = {key: path for key, path in contract.collections.items() if key in answers.keys() - spec.types.keys()}
    body = Body("model", model=contract.body.model)
    node = Node(contract.name, body, schema, words, id=contract.id, collections=collections, grant=contract.grant)
    return replace(node, checks=_checks(contract, turn, spec)).sealed()


def _revised(drafter: Node, rejected: Object, note: str) -> Node:
    """`drafter`, told that a person turned its draft down."""
    told = f"A person rejected this answer of yours:\n{fenced('rejected', rejected)}\n"
    told += f"Write it again, and meet their note:\n{fenced('note', note)}" if note else "Write a better one."
    return replace(drafter, words=drafter.words | {"Revision": told}).sealed()


def _checks(contract: Node, turn: Turn, spec: Spec) -> tuple[Check, ...]:
    """The postconditions that this step alone settles, so that the model can repair a miss before a person sees it."""
    fields = contract.schema.get("properties", {}).keys()
    if turn.stack or contract.computed or not fields or fields - spec.answers(turn.node).keys():
        return ()
    if any(fields & keys_written(later) or spec_of(later).draft for later in turn.workflow.after(turn.node.id)):
        return ()
    return tuple(check for check in contract.checks if check.cel and expression(check.cel).reads == {"truth"})


def _where(turn: Turn, edge: Edge) -> str:
    return f"{edge.event}, to {turn.workflow.nodes[edge.target].description or edge.target}"


def _sole(turn: Turn, edges: Sequence[Edge]) -> str | None:
    """The one way on, or None at a terminal. It is found before anyone is asked, so that a dead end costs nothing."""
    return only(edges, turn).id if turn.workflow.outgoing(turn.node.id) else None


def _going(edge: str | None, writes: list[tuple[str, Json]]) -> Decision:
    return Complete(writes) if edge is None else Advance(edge, writes)
