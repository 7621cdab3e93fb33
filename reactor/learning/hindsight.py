"""`eval --learn`: what learning would have saved, from the model's answers in the ledger. No model is called."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from reactor.core.errors import ReactorError, Rejected, UsageError
from reactor.core.jsonvalue import Object, fingerprint
from reactor.core.plan import Node, Plan
from reactor.core.records import LEARNED, Unit
from reactor.dataflow.operators import shown_key
from reactor.dataflow.world import Derivations, World
from reactor.engine.restore import restore
from reactor.engine.reuse import Answers
from reactor.learning.cases import Labels, Wording
from reactor.learning.compile import promised, why_not_learn
from reactor.learning.embedding import MODEL, require_packages
from reactor.learning.figures import described
from reactor.ledger.lessons import answered_last
from reactor.ledger.reader import Reader
from reactor.project.project import Project

if TYPE_CHECKING:
    from reactor.learning.rehearsal import Known

_MOST = 50_000  # answers, the latest


def hindsight(project: Project, plan: Plan, node: Node, target: float, derivations: Derivations) -> Object:
    """The answers are put to a learner in the order in which they were given. It takes a while, on any thread."""
    try:
        target = promised(target)
    except Rejected as error:
        raise UsageError(f"For `learn`, {error}") from None
    if reason := why_not_learn(node):
        raise ReactorError(f"`{node.name}` cannot learn: {reason}")
    require_packages("`eval --learn`")
    MODEL.prepare(project.offline)
    from reactor.learning.rehearsal import rehearse

    left_out = Counter[str]()
    with project.reading() as ledger:
        stream = _stream(ledger, restore(ledger, plan, derivations), node, left_out)
        tally, wrong = rehearse(stream, target, project.config.concurrency or 8)
    share = 1 - len(wrong) / max(tally.answers, 1)
    found = described(tally, target) | {"agreement": round(share, 4), "wrong": len(wrong), "met": share >= target}
    del found["interval"]  # every answer of the model's is known here, so nothing is estimated
    return {"node": node.name, "leftOut": {why: left_out[why] for why in (LEARNED, "repeated", "other")}} | found


def _stream(ledger: Reader, world: World, node: Node, left_out: Counter[str]) -> Iterator["Known"]:
    """The latest model's own answers to the inputs that stand. A request that was made before cost no call."""
    from reactor.learning.rehearsal import Known

    answers, wording, labels = Answers(world, ledger), Wording(node, world.plan), Labels(node)
    standing = answered_last(ledger, node.name, _MOST)
    model = next((model for _, model in reversed(standing) if model not in ("", LEARNED)), None)
    paid: set[str] = set()
    for key, _ in standing:
        unit = Unit(node.name, key)
        work = world.work(unit, anyway=True) if world.inputs.wanted(unit) else None
        given = answers.own(work) if work else None
        if work and given and given.model != LEARNED and model in (given.model, None):
            request = fingerprint([work.context.inputs, shown_key(node.needs, key) if node.pure else key])
            if request in paid:
                left_out["repeated"] += 1
                continue
            paid.add(request)
            text = wording.text(work.context.inputs, key)
            yield Known(key, text, MODEL.embed(text), labels.of(given.answer))
        else:
            left_out[LEARNED if given and given.model == LEARNED else "other"] += 1
