"""What `learn` would have done with a stream whose answers are all known."""

from collections.abc import Iterable
from typing import NamedTuple

from reactor.core.records import Learning, Tally
from reactor.learning.cases import Label, Taught
from reactor.learning.index import Vector
from reactor.learning.learner import Learner
from reactor.learning.tally import chance_of_asking, draw, followed, must_wait


class Known(NamedTuple):
    """`scope` decides whether it is audited."""

    scope: str
    text: str
    vector: Vector
    label: Label


class Rehearsal(NamedTuple):
    """`wrong` has the place in the stream of each learned answer that was not the model's."""

    tally: Tally
    wrong: list[int]


def rehearse(stream: Iterable[Known], target: float, at_once: int) -> Rehearsal:
    """As in a run, an answer counts only when it is back, and `at_once` calls are under way."""
    learner, tally, wrong = Learner(), Tally(), []
    waiting: list[tuple[Known, Learning, float | None]] = []

    def take(tally: Tally) -> Tally:
        known, one, margin = waiting.pop(0)
        if known.text:
            learner.teach(Taught(0, known.text, known.label), known.vector)
        if margin is not None:
            learner.check(margin, bool(one.agreed))
        return followed(tally, one, target)

    for place, known in enumerate(stream):
        guess = learner.guess(known.vector) if known.text else None
        while must_wait(tally, target, (one.chance for _, one, _ in waiting)):
            tally = take(tally)
        chance = chance_of_asking(tally, target, guess.risk, guess.unrest) if guess else 1
        if guess and draw("", known.scope) >= chance:
            tally = followed(tally, Learning("", "learned", chance, guess.risk), target)
            wrong += [place] * (guess.label != known.label)
            continue
        one = Learning("", "audited" if chance < 1 else "asked", chance, agreed=guess and guess.label == known.label)
        waiting.append((known, one, guess.margin if guess else None))
        if len(waiting) >= at_once:
            tally = take(tally)
    while waiting:
        tally = take(tally)
    return Rehearsal(tally, wrong)
