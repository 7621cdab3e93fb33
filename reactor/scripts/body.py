"""The body of a node that has a script: its program, and how each kind of function in it is called."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec
from msgspec.structs import replace as with_members

from reactor.bodies.attempt import attested, gated
from reactor.bodies.steps import Steps, Stopped
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, brief, copy, fingerprint
from reactor.core.plan import Node
from reactor.core.records import FREE, Cost
from reactor.core.render import Context, Failed, Outcome, Render, RenderBody, Rendered, Suspended
from reactor.dataflow.gate import Gate
from reactor.dataflow.schema import Schema
from reactor.scripts.interpreter import Interpreter
from reactor.scripts.tree import Call, Function, Program
from reactor.scripts.values import Scope, Strand, Thrown, as_output, as_result, past_limit

GRACE_SECONDS = 5
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30


class ScriptBody:
    """`body_for` gives the body of a function that it calls. One render has no more than `at_once` of those running."""

    def __init__(self, node: Node, body_for: Callable[[Node], RenderBody], at_once: int) -> None:
        self.node, self._body_for, self._at_once = node, body_for, at_once
        self.program = msgspec.convert(node.body.program, Program)
        self.parameters = {key: Schema(function.parameters) for key, function in self.program.functions.items()}

    async def __call__(self, render: Render) -> Outcome:
        steps = Steps(render)
        calls = _Calls(self._body_for, self._at_once, steps)
        run = _Run(self, steps, calls)
        try:
            outcome = await steps.run(lambda: run.main(render.context))
            # What a render has paid for is worth waiting for if it will be tried again.
            resumes = isinstance(outcome, Suspended) or (isinstance(outcome, Failed) and outcome.transient)
            lost = await calls.settle(None if resumes else GRACE_SECONDS)
        except BaseException:
            await calls.settle(0)
            raise
        if isinstance(outcome, Rendered) and not run.repeatable:
            outcome = replace(outcome, reusable=False)
        return replace(outcome, cost=steps.cost + lost)


class _Calls:
    """A script's calls to Python and to the model: each a step of the journal, within the render's budget."""

    def __init__(self, body_for: Callable[[Node], RenderBody], at_once: int, steps: Steps) -> None:
        self._body_for, self._steps = body_for, steps
        self._room = asyncio.Semaphore(at_once)
        self._running: dict[asyncio.Task[Json], _Meter] = {}

    async def call(self, name: str, node: Node, arguments: Object, place: Strand | None, tries: int) -> Object:
        """With a `place`, no other call's result will do. A model call goes on if its caller is cancelled."""
        identity = fingerprint([node.fingerprint, arguments])
        meter = _Meter(node, self._body_for, tries)
        body = gated(node, meter)
        where = place and place.place(identity)
        await self._room.acquire()
        step = asyncio.create_task(self._steps.once(name, identity, body, Context(arguments), where))
        self._running[step] = meter
        try:
            return dict(await (asyncio.shield(step) if node.spends else step))
        except Stopped as stopped:
            if meter.started and isinstance(stopped.outcome, Failed):
                raise Thrown(replace(stopped.outcome, reason=f"`{name}` failed: {stopped.outcome.reason}")) from None
            raise
        finally:
            if step.done():
                self._leave(step)
            else:
                step.add_done_callback(self._leave)

    async def settle(self, patience: float | None) -> Cost:
        """Waits for the calls that nothing waits for now. Returns what those cost that it had to give up."""
        if self._running:
            await asyncio.wait(self._running, timeout=patience)
        meters = [meter for step, meter in self._running.items() if step.cancel()]
        if self._running:
            await asyncio.wait(self._running)
        return sum((m.cost + Cost(calls=1, unmetered=1) for m in meters if m.waiting), FREE)

    def _leave(self, step: "asyncio.Task[Json]") -> None:
        del self._running[step]
        self._room.release()
        if not step.cancelled():
            step.exception()  # or asyncio would log that nobody looked


class _Run:
    def __init__(self, body: ScriptBody, steps: Steps, calls: _Calls) -> None:
        self._body, self._calls, self._functions = body, calls, body.program.functions
        self._interpreter, self._acted = Interpreter(steps, self._call), False

    @property
    def repeatable(self) -> bool:
        return not self._acted and not self._interpreter.caught_any

    async def main(self, context: Context) -> Json:
        node = self._body.node
        values = {"prior": context.prior, "item": context.item, "key": context.key, "inputs": context.inputs}
        scope = Scope(self._body.program.main, values, grant=node.grant, model=node.body.model)
        try:
            return await self._script(scope, node, context)
        except RecursionError:
            raise past_limit("the script made a value that is nested too deeply") from None

    async def _script(self, scope: Scope, node: Node, context: Context) -> Json:
        script = scope.script
        scope.values.update({name: await self._interpreter.run(term, scope) for name, term in script.given.items()})
        output = as_output(await self._interpreter.routine(script.body, scope), node)
        prior = {} if context.prior is None else {"prior": context.prior}
        if script.completes and isinstance(output, dict):
            output = await self._step(script.completes, {"result": output} | prior, scope) | output
        if script.attests:
            truth = Gate(node).admit(output, context)  # what code can refuse costs no question
            verdicts = await self._step(script.attests, {"truth": truth, "inputs": context.inputs} | prior, scope)
            for name, words in attested(node).items():
                if not verdicts[name]:
                    raise Thrown(f"the model did not attest the postcondition: {words}")
        return output

    async def _call(self, call: Call, arguments: Object, scope: Scope) -> Json:
        key = call.target
        if call.indirect:
            named = scope.get(key)
            if not isinstance(named, str) or named not in scope.script.slots:
                raise Thrown(f"`{key}` is {brief(named)}, which fills none of the pattern's slots")
            key = scope.script.slots[named]
        function = self._functions[key]
        if call.indirect and function.parameters:
            arguments = {name: value for name, value in arguments.items() if name in function.parameters["properties"]}
        arguments = function.defaults | arguments
        try:
            self._body.parameters[key].require(arguments)
        except Rejected as error:
            raise Thrown(f"`{key}` cannot take these arguments: {error}") from None
        tries = 0
        while True:
            try:
                if function.script or function.node.derived:
                    return await self._inline(key, function, arguments, scope)
                return as_result(await self._step(key, arguments, scope, tries), function.node)
            except Thrown as thrown:
                if (tries := tries + 1) > call.retry:
                    raise
                pause = _FIRST_PAUSE * {"none": 0, "linear": tries, "exponential": 2 ** (tries - 1)}[call.backoff]
                asked = thrown.outcome.retry_after if isinstance(thrown.outcome, Failed) else 0
            await asyncio.sleep(min(max(pause, asked), _LONGEST_PAUSE))

    async def _inline(self, key: str, function: Function, arguments: Object, caller: Scope) -> Json:
        """A function that is a script, or is computed, is no step. The calls inside it are, each reused on its own."""
        node, script, context = function.node.granted(caller.grant), function.script, Context(arguments)
        model = self._body.node.body.models.get(key, caller.model)
        values = {"inputs": arguments} | arguments
        passed = replace(caller, values=values, outer=None, depth=caller.depth + 1, grant=node.grant, model=model)
        try:
            output = await self._script(replace(passed, script=script), node, context) if script else {}
            return as_result(Gate(node).admit(output, context), node)
        except Rejected as error:
            raise Thrown(f"`{key}` failed: {error}") from None

    async def _step(self, key: str, arguments: Object, scope: Scope, tries: int = 0) -> Object:
        function = self._functions[key]
        node = function.node
        if node.spends:
            model = self._body.node.body.models.get(key, scope.model)
            node = with_members(node, body=with_members(node.body, model=model))
            node = node if function.judges else node.granted(scope.grant)
        acts = function.impure or bool(node.grant and node.grant.tools)
        self._acted |= acts
        return await self._calls.call(key, node, copy(arguments), scope.strand if acts else None, tries)


@dataclass(slots=True)
class _Meter:
    """What a step has cost so far, which its outcome cannot say if it is cancelled."""

    node: Node
    body_for: Callable[[Node], RenderBody]
    tries: int
    cost: Cost = FREE
    started: bool = False
    waiting: bool = False

    async def __call__(self, render: Render) -> Outcome:
        self.started = self.waiting = True
        if self.tries:  # neither a cassette nor a worker may give the failure again
            render = replace(render, fresh=True, reuses=False, id=fingerprint([render.id, self.tries]))
        outcome = await self.body_for(self.node)(render)
        self.cost, self.waiting = self.cost + outcome.cost, False
        if isinstance(outcome, Rendered) and not self.node.spends:
            return replace(outcome, output=as_output(outcome.output, self.node))
        return outcome
