"""What the audits say of a node's agreement with its model. The engine acts on this, and replay derives it again.

A guess is audited with a known chance. One that is audited with a chance of a tenth and found wrong stands for nine
wrong guesses that were not, so the estimate holds however the guesses were made, and however the stream drifts.
"""

from collections.abc import Iterable
from math import sqrt

from msgspec.structs import replace

from reactor.core.jsonvalue import fingerprint
from reactor.core.records import Learning, Tally

_Z = 1.96  # for 95% confidence
_USUAL_CHANCE = 0.05
# How many audits would show a disagreement, if all the room for them went on guesses that looked safe.
_FEWEST_AUDITS, _ENOUGH_AUDITS = 5, 12
_MOST_ROOM = 400.0  # disagreements that can be saved up. A long calm must not pay for a long drift
_RESERVE = 0.25  # of an allowance


def followed(tally: Tally, one: Learning, target: float) -> Tally:
    """`tally` with one more answer."""
    tally, odds = replace(tally, answers=tally.answers + 1), (1 - one.chance) / one.chance
    if one.how == "learned":
        expected, widest = round(tally.expected + one.risk, 4), round(max(tally.widest, odds), 4)
        tally = replace(tally, learned=tally.learned + 1, expected=expected, widest=widest)
    elif one.how == "audited":
        tally = replace(tally, audited=tally.audited + 1)
        if not one.agreed:
            missed, variance = round(tally.missed + odds, 4), round(tally.variance + odds / one.chance, 4)
            tally = replace(tally, disagreed=tally.disagreed + 1, missed=missed, variance=variance)
    excess = round(_spare(tally, target) - _MOST_ROOM, 4)
    return replace(tally, forfeited=round(tally.forfeited + excess, 4)) if excess > 0 else tally


def agreement(tally: Tally) -> tuple[float, float, float]:
    """The share of all answers that agree with the model, then the two ends of its 95% interval.

    That is Fay and Feuer's for a weighted count: its worse end supposes one more disagreement, at the longest odds.
    """
    most = _gamma(tally.missed + tally.widest, tally.variance + tally.widest * (tally.widest + 1), _Z)
    counts = tally.missed, most, _gamma(tally.missed, tally.variance, -_Z)
    share, low, high = (1 - min(count, tally.learned) / max(tally.answers, 1) for count in counts)
    return share, low, high


def chance_of_asking(tally: Tally, target: float, risk: float, unrest: float = 0) -> float:
    """For a guess that is wrong with this `risk`, while even the clearest are wrong with the share `unrest`.

    It is 1 from a threshold up. That falls with the square of what is spare, so it is low long before all is spent,
    which is the margin of caution. Under the threshold, the calls go where they narrow the estimate most.
    With unrest the risks say less, so more is audited and more kept in reserve.
    """
    room, doubt = _room(tally, target), min(1, max(0, unrest / (1 - target) - 0.5)) ** 2
    left = min(1, max(0, 1.5 * (_spare(tally, target) / room - _RESERVE * doubt)))
    threshold, least = left * left, max(least_chance(tally, target), doubt / 2)
    if risk >= min(threshold, 0.5):
        return 1.0
    return round(min(1.0, max(least, sqrt(0.4 * least * risk / (threshold - risk)))), 4)


def least_chance(tally: Tally, target: float) -> float:
    """It is 1 at first, so that everything is asked, and falls as the answers add up."""
    room = _room(tally, target)
    return round(min(1.0, max(_FEWEST_AUDITS / room, min(_USUAL_CHANCE, _ENOUGH_AUDITS / room))), 4)


def must_wait(tally: Tally, target: float, chances: Iterable[float]) -> bool:
    """Whether too much hangs on the audits with these `chances`, which are yet to be answered, to go on guessing."""
    return sum((1 - chance) / chance for chance in chances) > max(0, _spare(tally, target) / 2)


def draw(course: str, scope: str) -> float:
    """From 0 to 1. A guess is audited if this is under its chance. A second try at a render draws the same."""
    return int(fingerprint(["audit", course, scope])[:12], 16) / (1 << 48)


def _allowed(tally: Tally, target: float) -> float:
    return (1 - target) * (tally.answers + 1)


def _room(tally: Tally, target: float) -> float:
    return min(_allowed(tally, target), _MOST_ROOM)


def _spare(tally: Tally, target: float) -> float:
    """How many more disagreements the promise has room for, by the worse of the audits and the guesses' own risks.

    The error of an estimate grows with the stream, so a reserve grows with it too. In a short stream a few finds say
    little, so the estimate's own error counts as spent, until the allowance has outgrown it.
    """
    allowed = _allowed(tally, target)
    uncovered = max(0, _Z * sqrt(tally.variance) - 2 * max(0, allowed - _ENOUGH_AUDITS) / 3)
    spent = max(tally.expected, tally.missed + uncovered)
    return allowed - _RESERVE * max(0, allowed - _MOST_ROOM) - spent - tally.forfeited


def _gamma(mean: float, variance: float, z: float) -> float:
    """A quantile of the gamma distribution, by Wilson and Hilferty."""
    spread = variance / (9 * mean * mean) if mean else 0
    return mean * max(0, 1 - spread + z * sqrt(spread)) ** 3
