"""Where a run and a trial take up learning. Only a node that asks for it has numpy imported."""

from reactor.core.errors import ReactorError
from reactor.core.plan import Node, Plan
from reactor.core.render import RenderBody
from reactor.engine.program import Program
from reactor.learning.cases import Wording
from reactor.learning.compile import why_not_learn
from reactor.learning.embedding import require_packages
from reactor.ledger.reader import Reader
from reactor.ledger.writer import Writer


def require_ready(plan: Plan) -> None:
    """A Python program may have given a node a function or tools since it was compiled."""
    for node in plan.nodes:
        if node.learn and node.spends and (reason := why_not_learn(node)):
            raise ReactorError(f"`{node.name}` cannot learn: {reason}")
        if node.spends and (node.learn or node.examples):
            require_packages(f"`{'learn' if node.learn else 'examples'}` in `{node.name}`")


def learning(program: Program, ledger: Writer, manner: str, offline: bool) -> Program:
    """`manner` covers all but a model's name that can change its answers."""
    if not any(node.spends and (node.learn or node.examples) for node in program.plan.nodes):
        return program
    from reactor.learning.learners import Learners

    return Learners(program, ledger, manner, offline).program


def with_examples(body: RenderBody, node: Node, name: str, plan: Plan, ledger: Reader, offline: bool) -> RenderBody:
    """For a trial, which is of the model's own answers. The ledger has the corrections under `name`."""
    if not (node.spends and node.examples):
        return body
    require_packages(f"`examples` in `{node.name}`")
    from reactor.learning.casebook import Casebook
    from reactor.learning.examples import Showing

    wording = Wording(node, plan)
    return Showing(body, node.examples, Casebook(node, name, wording, ledger), wording, offline=offline, on_trial=True)
