"""A guess at an answer from the nearest cases, and how often guesses as clear as that one have been wrong."""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import chain
from math import sqrt
from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reactor.learning.cases import CHECKS, KEPT, UNKNOWN, Label, Taught
from reactor.learning.index import Index, Near, Vector

NEIGHBOURS = 32
_NOISE, _NOISE_OF_A_CORRECTION = 0.2, 0.01  # how far the fit may pass from a case
_BIN, _LATELY = 25, 400  # checks


class Guess(NamedTuple):
    """`margin` is its lead over the next best, in the field where that is least.

    Guesses with such a margin have been wrong with the share `risk`, and the clearest with `unrest` or more.
    """

    label: Label
    margin: float
    risk: float
    unrest: float
    nearest: list[Near[Taught]]


class Learner:
    """Nothing is trained: each guess fits a Gaussian process to the nearest cases, so a new case counts at once."""

    def __init__(self) -> None:
        self._lessons = Index[Taught](KEPT)
        self._checks: deque[tuple[float, bool]] = deque(maxlen=CHECKS)
        self._checked = 0
        self._risks: _Risks | None = None

    def teach(self, lesson: Taught, vector: Vector) -> None:
        """It takes the place of an earlier one with the same text."""
        self._lessons.put(lesson.text, lesson, vector)

    def check(self, margin: float, agreed: bool) -> None:
        """A guess was made, and then the model was asked."""
        self._checks.append((margin, agreed))
        self._checked, self._risks = self._checked + 1, None
        # The early ones are of a learner that knew far less.
        if len(self._checks) > max(_LATELY, self._checked // 2):
            self._checks.popleft()

    def guess(self, vector: Vector, corrections: Sequence[Near[Taught]] = ()) -> Guess | None:
        corrected = {near.case.text: near for near in sorted(corrections, key=lambda near: near.case.seq)}
        lessons = (near for near in self._lessons.nearest(vector, NEIGHBOURS) if near.case.text not in corrected)
        nearest = sorted([*corrected.values(), *lessons], key=lambda near: -near.similarity)[:NEIGHBOURS]
        if not nearest:
            return None
        weights = _weights(nearest)
        votes = [_vote(field, weights) for field in zip(*(near.case.label for near in nearest), strict=True)]
        label, margin = tuple(value for value, _ in votes), round(min(lead for _, lead in votes), 4)
        if UNKNOWN in label:
            return None
        risks = self._risks = self._risks or _Risks(self._checks)
        return Guess(label, margin, risks.at(margin), risks.unrest, nearest)


class _Risks:
    """Whether a guess was checked depends on its margin and on chance alone, so the checks speak for all guesses."""

    def __init__(self, checks: deque[tuple[float, bool]]) -> None:
        # Of a margin under any that was checked, all that is known is that at none a guess is worthless.
        self._margins, self._shares, self.unrest = [0.0], [1.0], 1.0
        if len(checks) >= _BIN:
            rows = np.fromiter(chain.from_iterable(checks), float).reshape(-1, 2)
            ever, lately = (some[np.argsort(some[:, 0], kind="stable")] for some in (rows, rows[-_LATELY:]))
            for pool in _falling(ever):
                self._margins.append(pool.margins / pool.checks)
                self._shares.append(pool.share)
            self.unrest = max(_unrest(ever), _unrest(lately))

    def at(self, margin: float) -> float:
        return round(float(np.interp(margin, self._margins, self._shares)), 4)


class _Pool(NamedTuple):
    checks: int
    margins: float
    wrong: float

    @property
    def share(self) -> float:
        """With half a wrong guess more, so that no run of luck gives a risk of none."""
        return (self.wrong + 0.5) / (self.checks + 1)


def _weights(nearest: list[Near[Taught]]) -> list[float]:
    """Distances count against those among the cases, so all weights are small for a text that is unlike them."""
    vectors = np.array([near.vector for near in nearest])
    apart = np.maximum(0, 1 - np.vecdot(vectors[:, None], vectors[None]), dtype=np.float64)
    away, scale = np.maximum(0, [1 - near.similarity for near in nearest]), max(apart.mean(), 1e-3)
    noise = [_NOISE_OF_A_CORRECTION if near.case.corrected else _NOISE for near in nearest]
    weights: list[float] = np.linalg.solve(np.exp(-apart / scale) + np.diag(noise), np.exp(-away / scale)).tolist()
    return weights


def _vote(values: Sequence[str], weights: list[float]) -> tuple[str, float]:
    votes: dict[str, float] = defaultdict(float)
    for value, weight in zip(values, weights, strict=True):
        if value != UNKNOWN:
            votes[value] += weight
    (first, value), (second, _) = sorted([*((v, k) for k, v in votes.items()), (0, UNKNOWN), (0, UNKNOWN)])[:-3:-1]
    return value, first - second


def _falling(ordered: NDArray[np.float64]) -> list[_Pool]:
    """Neighbouring bins of checks are pooled until the share that was wrong only falls as the margin grows."""
    starts = np.linspace(0, len(ordered), len(ordered) // _BIN + 1).astype(int)
    pools: list[_Pool] = []
    sums = np.add.reduceat(ordered, starts[:-1]).tolist()
    for count, (margins, agreed) in zip(np.diff(starts).tolist(), sums, strict=True):
        pool = _Pool(count, margins, count - agreed)
        while pools and pools[-1].share <= pool.share:
            pool = _Pool(*map(add, pools.pop(), pool))
        pools.append(pool)
    return pools


def _unrest(ordered: NDArray[np.float64]) -> float:
    """The share of the clearest quarter that was wrong, less its standard error."""
    agreed = ordered[-(len(ordered) // 4) :, 1]
    wrong = len(agreed) - float(agreed.sum())
    return (wrong - sqrt(wrong)) / len(agreed)
