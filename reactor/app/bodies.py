"""Which code renders a node."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from reactor.app.gated import gated
from reactor.app.project import Project
from reactor.app.toolbox import PythonTools, toolbox
from reactor.bodies.answers import AnsweredOnce
from reactor.bodies.model import Brief, ModelBody
from reactor.bodies.modules import Modules
from reactor.bodies.python import PythonBody, RenderFunction
from reactor.bodies.script.body import ScriptBody
from reactor.bodies.script.calls import Leaves
from reactor.bodies.session.body import SessionBody
from reactor.bodies.workflow.body import WorkflowBody
from reactor.core.jsonvalue import fingerprint
from reactor.core.plan import BODY_KINDS, Node
from reactor.core.render import RenderBody
from reactor.engine.budget import Budget
from reactor.memory.renders import Reasoning
from reactor.models.client import Models

_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class Bodies:
    """`functions` has the renders that a Python program passed, by node. `elsewhere` sends the others to workers.

    `concurrency` overrides the project's.
    """

    project: Project
    models: Models
    modules: Modules
    functions: Mapping[str, RenderFunction]
    elsewhere: Callable[[Node], RenderBody] | None = None
    tools: PythonTools = field(default_factory=PythonTools)
    concurrency: int | None = None

    @property
    def at_once(self) -> int:
        return self.concurrency or self.project.config.concurrency or _AT_ONCE

    def paying_once(self, node: Node, *, pure: bool = False) -> RenderBody:
        """A node's body, behind the journal's earlier answers. A script's functions count as `pure`."""
        body, endpoint = self.body_for(node), self.models.endpoint
        if node.body.kind != "model" or node.grant:
            return body
        answerer = fingerprint([endpoint.identity, bool(node.memory)])
        return AnsweredOnce(body, Brief(node, endpoint), answerer, pure or node.pure)

    def answerer(self, node: Node, budget: Budget) -> str:
        """Moves with all, outside the contract's fingerprint, that might let a failed render succeed."""
        endpoint, limits = self.models.endpoint, [budget.per_render(node.name), budget.per_day(node.name)]
        bounds = [endpoint.settings.max_turns, endpoint.settings.session_timeout, endpoint.context]
        names = [endpoint.model_for(node.body.model), node.body.models]
        return fingerprint([endpoint.identity, names, bounds, limits])[:16]

    def body_for(self, node: Node) -> RenderBody:
        if self.elsewhere and BODY_KINDS[node.body.kind].portable:
            return self.elsewhere(node)
        if node.body.kind == "python":
            passed = self.functions.get(node.name)
            return PythonBody(passed or self.modules.function(node.body.function), node.timeout, passed=bool(passed))
        if node.body.kind == "workflow":
            return WorkflowBody(node, self.gated)
        if node.body.kind == "script":
            return ScriptBody(node, Leaves(partial(self.paying_once, pure=True), gated, self.at_once))
        if node.memory and node.body.kind == "model":
            return Reasoning(node, self.body_for)
        session = SessionBody(node, self.models, toolbox(self.project, node.grant, self.tools.functions))
        return session if session.grant.tools or session.skills else ModelBody(node, self.models, session)

    def gated(self, node: Node) -> RenderBody:
        """For a node that renders one step of another."""
        return gated(node, None if node.derived else self.paying_once(node))
