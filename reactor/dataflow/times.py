"""Times as feeds and webhooks write them, in ISO 8601."""

import re
from datetime import datetime, timedelta

# Hours east of UTC: the zones of RFC 822, and the tz database's abbreviations that have one meaning. IST has three.
_ZONES = {
    "HST": -10,
    "AKST": -9,
    "AKDT": -8,
    "PST": -8,
    "PDT": -7,
    "MST": -7,
    "MDT": -6,
    "CST": -6,
    "CDT": -5,
    "EST": -5,
    "EDT": -4,
    "AST": -4,
    "ADT": -3,
    "NST": -3.5,
    "NDT": -2.5,
    "Z": 0,
    "UT": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "BST": 1,
    "WAT": 1,
    "CET": 1,
    "MET": 1,
    "MEZ": 1,
    "CEST": 2,
    "MEST": 2,
    "MESZ": 2,
    "EET": 2,
    "CAT": 2,
    "SAST": 2,
    "EEST": 3,
    "EAT": 3,
    "MSK": 3,
    "PKT": 5,
    "WIB": 7,
    "HKT": 8,
    "SGT": 8,
    "AWST": 8,
    "JST": 9,
    "KST": 9,
    "ACST": 9.5,
    "AEST": 10,
    "ACDT": 10.5,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
}
_TIME = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)? ?(?:(?P<half>[AP])M\b ?)?"
    r"(?P<zone>[A-Z]+)? ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: ?\([^()]*\))?"
)
_LONGEST = 100


def instant(written: str) -> str:
    """In UTC if its zone is known, with no zone if it states none, and otherwise as it is written."""
    try:
        return _instant(" ".join(written.upper().split())) if len(written) < _LONGEST else written
    except (ValueError, KeyError, OverflowError):
        return written


def _instant(text: str) -> str:
    time = _TIME.search(text)
    if not time:
        return _day(text).isoformat() + "Z"
    hour = int(time["hour"]) % 12 + 12 * (time["half"] == "P") if time["half"] else int(time["hour"])
    day = _day(f"{text[: time.start()].removesuffix('T')} {text[time.end() :]}".strip())
    clock = day.replace(hour=hour, minute=int(time["minute"]), second=int(time["second"] or 0))
    if time["sign"]:
        east = timedelta(hours=int(time["hours"]), minutes=int(time["minutes"] or 0)) * int(time["sign"] + "1")
    elif time["zone"]:
        east = timedelta(hours=_ZONES[time["zone"]])
    else:
        return clock.isoformat()
    return (clock - east).isoformat() + "Z"


def _day(text: str) -> datetime:
    if match := re.fullmatch(r"(\d{4})(?:[-/]?(\d\d)(?:[-/]?(\d\d))?)?", text):
        return datetime(*(int(part or 1) for part in match.groups()))  # type: ignore[arg-type]
    if len(text.split()) not in (3, 4):
        raise ValueError(text)
    from email.utils import parsedate_to_datetime

    return parsedate_to_datetime(" ".join(text.split()[-3:]) + " 00:00 -0000")
