"""Cadences: how often a truth lapses though nothing that it reads has moved."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from reactor.compiler.draft import Draft
from reactor.compiler.maintains import ONLY_FORMS
from reactor.compiler.prose import is_english
from reactor.compiler.questions import Guess, Question, Questions, excerpt
from reactor.contract.forms import cadence_form, cadences_on, crons_in, is_cron, seconds
from reactor.contract.markdown import CLOSE, OPEN, Block
from reactor.core import clock
from reactor.core.errors import Rejected
from reactor.core.plan import Cadence, Origin

_UNITS = {"minutes": "m", "hours": "h", "days": "d", "weeks": "w"}
_ADVERBS = {"hourly": "1h", "daily": "1d", "nightly": "1d", "weekly": "1w", "monthly": "30d"}
_INTERVAL = re.compile(
    r"\b(?:every|each|once (?:a|an|per|every)) (?:(\d{1,6}) ?)?(?:business |working )?"
    r"(minute|min|hour|day|week|[mhd])s?\b"
    rf"|\b({'|'.join(_ADVERBS)})\b",
    re.IGNORECASE,
)
_NOT_BY_TIME = re.compile(r"\W*(?:input|external)-driven\b", re.IGNORECASE)
_AS_WELL = re.compile(r"\W*\w+-driven\W+(?:and|plus|also|but)\b", re.IGNORECASE)
_OF_TIME = re.compile(r"(?:minute|hour|day|night|morning|evening|week|month|quarter|year|annual)", re.IGNORECASE)
_ZONE = re.compile(r"\b(?:Africa|America|Antarctica|Asia|Atlantic|Australia|Europe|Indian|Pacific|Etc|US)/[\w/+-]+")
_PLACE = re.compile(r"\b(?!UTC|GMT)(?:(?:[A-Z][a-z]+|local) time|[ECMP][SD]?T|CES?T|[BIJ]ST)\b")
_ZONE_LINE = re.compile(r"(?:time ?zone|tz) ?: ?([\w+-]+/[\w/+-]+|UTC)", re.IGNORECASE)
_CONFIRM = """A line says when a report is renewed. Say whether the reading is how often this report is renewed.

Line: Refresh it once a day, before the shops open.
Reading: every 1d
{"answer":"yes"}
Line: Only when an order arrives. The billing job runs hourly.
Reading: every 1h
{"answer":"no"}
Line: Every weekday at 07:00.
Reading: every 1d
{"answer":"yes"}
Line: Never on a timer, not even weekly.
Reading: every 1w
{"answer":"no"}"""
_OPENS_WITH_INTERVAL = re.compile(r"(?:self-driven ?: ?)?every \d", re.IGNORECASE)
_NEVER = "none"
_TASK = """A line, in any language, says when a report is renewed. Give the fixed interval of time that it states.

Checked twice a day.
{"unit":"hours","count":12}
Sobald ein neuer Brief eintrifft.
{"unit":"none","count":0}
Tous les lundis matin.
{"unit":"weeks","count":1}
Renewed when the entry for that day expires.
{"unit":"none","count":0}
Cada tres días.
{"unit":"days","count":3}"""
_INTERVAL_ANSWER = {
    "unit": {"type": "string", "enum": [*_UNITS, _NEVER]},
    "count": {"type": "integer", "minimum": 0, "maximum": 999},
}


async def settle_cadence(draft: Draft, questions: Questions) -> None:
    body = [line for block in draft.contract.section("Continuity", "Schedule") for line in _lines(block)]
    zone = next((match[1] for block in body if (match := _ZONE_LINE.match(block.plain))), "UTC")
    prose = []
    for block in body:
        try:
            if cadence := cadence_form(block.marked):
                _add(draft, block, _in_zone(cadence, block, zone), "stated")
                if draft.cadences[-1].cron and draft.cadences[-1].zone == "UTC" and _PLACE.search(block.plain):
                    message = "this cron line runs in UTC, whatever its remark says. Name a zone, as in `Europe/Paris`."
                    draft.warn("near_form", block.line, message)
            elif _adds_interval(block) or not (_NOT_BY_TIME.match(block.plain) or _ZONE_LINE.match(block.plain)):
                if block.pinned:
                    raise Rejected(ONLY_FORMS)
                prose.append(block)
        except Rejected as error:
            draft.error("bad_cadence", block.line, str(error))
    scheduled = draft.contract.section("Schedule")
    for block in prose if not draft.pinned else ():
        opens = _OPENS_WITH_INTERVAL.match(block.plain) and block.kind == "bullet"
        says_self = (
            block.plain.lower().startswith("self-driven") or block in scheduled or opens or _adds_interval(block)
        )
        # Elsewhere a paragraph explains the bullets, and its "daily" is as likely to be about another node.
        if not (says_self or len(prose) == len(body)):
            continue
        # Beside a cadence that is settled, an interval in words mostly says it again, unless the line is about that.
        if draft.cadences and not (says_self and (opens or crons_in(block.marked))):
            continue
        section = "Schedule" if block in scheduled else "Continuity"
        settled = len(draft.cadences)
        for cadence in [cadence for cadence in _guesses(block, zone) if cadence not in draft.cadences]:
            # Where it is in doubt, the guess stands: a needless wake costs less than a stale truth.
            guess = Guess("cadence", _outcome(cadence), block.text, _form(cadence))
            message = f"Line: {excerpt(block.plain, 300)}\nReading: {guess.pin.removeprefix('self-driven: ')}"
            (await questions.confirm(draft, guess, Question(_CONFIRM, message))).record(draft, guess)
            draft.cadences.append(cadence)
        if not draft.cadences and (_OF_TIME.search(block.plain) or not (draft.english or is_english(block.plain))):
            await _ask(draft, block, questions)
            draft.pin(section)
        elif not draft.cadences and says_self:
            draft.decide("cadence", "no fixed interval", "default", block.text, "self-driven: every 1d")
        for cadence in draft.cadences[settled:]:
            draft.pin(section, _form(cadence))


def _adds_interval(block: Block) -> bool:
    """As "input-driven, and at least daily" does."""
    return bool(_AS_WELL.match(block.plain) and _INTERVAL.search(block.plain.split(". ")[0]))


def _lines(block: Block) -> list[Block]:
    """A cron line without backticks, or in a fence, is read as if it had them."""
    if crons := [line.strip() for line in block.text.replace("\\*", "*").splitlines() if is_cron(line)]:
        return [Block("bullet", block.line, cron, OPEN + cron + CLOSE) for cron in crons]
    parts = [replace(block, marked=one) for one in cadences_on(block.marked)]
    return parts if block.kind in ("bullet", "paragraph") else []


def _guesses(block: Block, zone: str) -> list[Cadence]:
    crons = []
    for cron in crons_in(block.marked):
        with suppress(Rejected):
            crons.append(_in_zone(Cadence(cron=cron), block, zone))
    if not crons and (match := _INTERVAL.search(block.plain)):
        written = _ADVERBS[match[3].lower()] if match[3] else f"{int(match[1] or 1) or 1}{match[2][0].lower()}"
        return [Cadence(int(seconds(written)))]
    return crons


def _in_zone(cadence: Cadence, block: Block, default: str) -> Cadence:
    """A cron's zone may be in its remark, or on a line of its own."""
    remarked = _ZONE.search(block.plain) or _ZONE.search(block.text)
    zone = cadence.zone or (remarked[0] if remarked else default)
    return valid_cadence(Cadence(cron=cadence.cron, zone=zone)) if cadence.cron else cadence


async def _ask(draft: Draft, block: Block, questions: Questions) -> None:
    reply = await questions.ask(draft, "cadence", _TASK, excerpt(block.plain, 300), _INTERVAL_ANSWER)
    if reply.value and reply.value["unit"] in _UNITS and reply.value["count"]:
        _add(draft, block, Cadence(int(seconds(f"{reply.value['count']}{_UNITS[reply.value['unit']]}"))), "model")
    else:
        draft.decide("cadence", "no fixed interval", reply.origin, block.text, "self-driven: every 1d", open=reply.open)


def _add(draft: Draft, block: Block, cadence: Cadence, origin: Origin) -> None:
    draft.cadences.append(cadence)
    draft.decide("cadence", _outcome(cadence), origin, block.text, "" if origin == "stated" else _form(cadence))


def _outcome(cadence: Cadence) -> str:
    return "it lapses " + (
        f"at cron `{cadence.cron}` in {cadence.zone}" if cadence.cron else f"every {cadence.every:,} seconds"
    )


def _form(cadence: Cadence) -> str:
    if cadence.cron:
        return f"self-driven: cron `{cadence.cron}` {cadence.zone}"
    unit = next(unit for unit in "wdhms" if not cadence.every % seconds(f"1{unit}"))
    return f"self-driven: every {cadence.every // int(seconds(f'1{unit}'))}{unit}"


def valid_cadence(cadence: Cadence) -> Cadence:
    if cadence.cron:
        from cronsim import CronSim, CronSimError

        try:
            CronSim(cadence.cron, datetime(2000, 1, 1, tzinfo=clock.zone(cadence.zone)))
        except CronSimError as error:
            raise Rejected(
                f"`{cadence.cron}` is not a cron line: {error}. Write five fields, as in `0 9 * * 1-5`."
            ) from None
        except ValueError:
            raise Rejected(f"`{cadence.zone}` is not a time zone. Write one such as `Europe/Paris`.") from None
    return cadence
