"""Which of two versions of an item is the newer, by the field that `latest by` names."""

import re
from datetime import datetime
from decimal import Decimal

from reactor.core.clock import read_instant
from reactor.core.jsonvalue import Json
from reactor.rules.instants import instant

_NUMBER = re.compile(r"-?\d{1,40}(\.\d{1,40})?")


def rank(version: Json) -> Decimal | datetime | None:
    """A number or a time, as what it can be compared by. Other values have no order."""
    if isinstance(version, bool) or not isinstance(version, int | float | str):
        return None
    if not isinstance(version, str) or _NUMBER.fullmatch(version):
        return Decimal(str(version))
    return read_instant(version) or read_instant(instant(version))


def is_older(version: Json, other: Json) -> bool:
    """False where the two cannot be compared, so that the later arrival wins."""
    match rank(version), rank(other):
        case Decimal() as one, Decimal() as two:
            return one < two
        case datetime() as early, datetime() as late:
            return early < late
    return False
