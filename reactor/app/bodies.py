"""Which code renders a node."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from reactor.bodies.attempt import gated
from reactor.bodies.model import AnsweredOnce, Brief, ModelBody
from reactor.bodies.modules import Modules
from reactor.bodies.parts import InParts
from reactor.bodies.python import PythonBody, RenderFunction
from reactor.bodies.session.body import SessionBody
from reactor.bodies.session.granted import Function, Toolbox
from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import fingerprint
from reactor.core.plan import BODY_KINDS, Grant, Node, Plan
from reactor.core.render import RenderBody
from reactor.engine.budget import Budget
from reactor.ledger.keyfile import key_path
from reactor.memory.renders import Reasoning
from reactor.models.client import Models
from reactor.project.project import Project
from reactor.scripts.body import ScriptBody
from reactor.workflows.body import WorkflowBody
from reactor.workflows.program import drafter_of

_AT_ONCE = 8


class PythonTools:
    """The tools that a Python program has `given`, by node.

    `functions` is by the fingerprint that the plan has for each.
    """

    def __init__(self, given: Mapping[str, Sequence[object]] | None = None) -> None:
        self._grants: dict[str, Grant] = {}
        self.functions: dict[str, Function] = {}
        if not isinstance(given := given or {}, Mapping):
            raise ReactorError("`tools` is by node, as in tools={'triage': [look_up]}.")
        for node, tools in given.items():
            if not isinstance(tools, list | tuple):
                raise ReactorError(f"`tools[{node!r}]` must be a list of functions, not {type(tools).__name__}.")
            own = {fingerprint([node, one.name, one.fingerprint]): one for one in map(Function, tools)}
            self._grants[node] = Grant({f"python:{one.name}": mark for mark, one in own.items()})
            if len(self._grants[node].tools) < len(tools):
                raise ReactorError(f"Two tools of `{node}` have one name. Rename one.")
            self.functions |= own

    def added_to(self, plan: Plan, declared: Callable[[str], Grant | None]) -> Plan:
        """A node that had no session until now also gets the variables that its contract `declared`."""
        grants = {plan.node(name).name: grant for name, grant in self._grants.items() if grant.tools}
        if idle := next((name for name in grants if not plan.node(name).spends), None):
            raise ReactorError(f"No model renders `{idle}`, so it cannot use tools. Take it out of `tools`.")
        nodes = (n.granted(declared(n.name)).granted(grants[n.name]) if n.name in grants else n for n in plan.nodes)
        return Plan(tuple(nodes)) if grants else plan


@dataclass(frozen=True, slots=True)
class Bodies:
    """`functions` has the renders that a Python program passed, by node. `elsewhere` sends the others to workers.

    `concurrency` overrides the project's.
    """

    project: Project
    models: Models
    modules: Modules
    functions: Mapping[str, RenderFunction] = field(default_factory=dict)
    elsewhere: Callable[[Node], RenderBody] | None = None
    tools: PythonTools = field(default_factory=PythonTools)
    concurrency: int | None = None

    @property
    def at_once(self) -> int:
        return self.concurrency or self.project.config.concurrency or _AT_ONCE

    def paying_once(self, node: Node, *, pure: bool = False) -> RenderBody:
        """A node's body, behind the journal's earlier answers. A script's functions count as `pure`."""
        body, endpoint = self.body_for(node), self.models.endpoint
        if node.body.kind == "model" and not node.grant:
            answerer = fingerprint([endpoint.identity, bool(node.memory)])
            body = AnsweredOnce(body, Brief(node, endpoint), answerer, pure or node.pure)
        # In a workflow that has a draft, it is the draft that is made in parts.
        need = None if drafter_of(node) else next((need for need in node.needs if need.parts), None)
        return InParts(node, need, body, self.body_for, self.at_once) if need else body

    def answerer(self, node: Node, budget: Budget) -> str:
        """Moves with all, outside the contract's fingerprint, that might let a failed render succeed."""
        endpoint, limits = self.models.endpoint, [budget.per_render(node.name), budget.per_day(node.name)]
        bounds = [endpoint.settings.max_turns, endpoint.settings.session_timeout, endpoint.context]
        names = [endpoint.model_for(node.body.model), node.body.models]
        return fingerprint([endpoint.identity, names, bounds, limits])[:16]

    def body_for(self, node: Node) -> RenderBody:
        if self.elsewhere and BODY_KINDS[node.body.kind].portable:
            return self.elsewhere(node)
        return _RENDERED_BY[node.body.kind](self, node)

    def gated(self, node: Node) -> RenderBody:
        """For a node that renders one step of another."""
        return gated(node, None if node.derived else self.paying_once(node))


def _python(bodies: Bodies, node: Node) -> RenderBody:
    passed = bodies.functions.get(node.name)
    return PythonBody(passed or bodies.modules.function(node.body.function), node.timeout, passed=bool(passed))


def _model(bodies: Bodies, node: Node) -> RenderBody:
    if node.memory:
        return Reasoning(node, bodies.body_for)
    project = bodies.project
    private = project.folder, project.state, key_path().parent
    session = SessionBody(
        node, bodies.models, Toolbox(node.grant or Grant(), project.host, private, bodies.tools.functions)
    )
    return session if session.grant.tools or session.skills else ModelBody(node, bodies.models, session)


# A row for each of `BODY_KINDS` that is not derived.
_RENDERED_BY: dict[str, Callable[[Bodies, Node], RenderBody]] = {
    "python": _python,
    "model": _model,
    "script": lambda bodies, node: ScriptBody(node, partial(bodies.paying_once, pure=True), bodies.at_once),
    "workflow": lambda bodies, node: WorkflowBody(node, bodies.gated),
}
