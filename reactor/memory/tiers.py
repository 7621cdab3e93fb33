"""How use moves a node up the tiers, and how neglect makes it dormant."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from reactor.core.clock import stamp
from reactor.core.jsonvalue import Object
from reactor.ledger.memory import Store
from reactor.ledger.reasoning import TIERS, Usage

_PROMOTED_AT = (2, 3, 5)
_RESTING, _DORMANT = timedelta(days=3), timedelta(days=7)


def touch(usage: Usage, now: datetime) -> Usage:
    rank, frequency = TIERS.index(usage.tier), usage.frequency + 1
    rank += rank < len(_PROMOTED_AT) and frequency >= _PROMOTED_AT[rank]
    return replace(usage, last_touched=stamp(now), frequency=frequency, tier=TIERS[rank])


def dormant_before(now: datetime) -> str:
    return stamp(now - _DORMANT)


def census(store: Store, now: datetime) -> Object:
    tiers, garden = dict[str, int].fromkeys(TIERS, 0), dict.fromkeys(("growing", "resting", "dormant"), 0)
    for tier, neglect, count in store.census(stamp(now - _RESTING), dormant_before(now)):
        tiers[tier] += count
        garden[list(garden)[neglect]] += count
    return {"nodes": sum(tiers.values()), "tiers": tiers, "garden": garden}
