"""From a contract to a draft: all that it states exactly, and the words that a render is given."""

import re
from collections.abc import Callable

from reactor.compiler.draft import Draft
from reactor.compiler.maintains import read_claim, read_maintains
from reactor.compiler.prose import is_english
from reactor.contract.forms import SETTINGS, CheckForm, maintains_form, seconds, setting_form
from reactor.contract.markdown import Block
from reactor.contract.parse import INTRO, SUFFIX, Contract
from reactor.contract.spelling import near_miss
from reactor.core.errors import Diagnostic, ReactorError, Rejected, suggest
from reactor.core.jsonvalue import normal
from reactor.core.plan import STRATEGIES, Body, Recall

# These say how and when a node is run. Nothing in them is for the render to read.
_FOR_THE_RUNTIME = {"Maintains", "Ensures", "Continuity", "Schedule", "Runtime", "Receives", "Emits", "Environment"}
_OPENPROSE_SETTINGS = ("persist", "mode")  # which mean nothing here
_OUR_ROUTES = r"/nodes/|/(?:health|status|cost|topology|receipts|events|metrics|openapi\.json)$"
_HIDDEN_ROUTES = r"/(?:approvals/[^/]+/|outbox/|memory/|what-if$)"
_FOLDS = ("upsert", "latest", "model")
_MOST_TOKENS = 1_000_000


def read_draft(contract: Contract, diagnostics: list[Diagnostic], python: Callable[[str], Body]) -> Draft:
    """`python` gives the body for a `module:function`, or raises."""
    draft = Draft(contract, diagnostics, pinned=contract.pinned)
    if contract.marks and not draft.pinned:
        message = "the words have changed since they were pinned, so they are read again. Run `reactor compile --pin`."
        draft.report("note", "pins_stale", min(contract.marks), message)
    for name, section in contract.sections.items():
        if (own := [block for block in section if not _is_bare_pin(block)]) and name not in _FOR_THE_RUNTIME:
            draft.words[name] = "\n".join(map(str, own))
    if not (contract.sections or draft.gateway) and contract.file.lower().endswith(SUFFIX):
        draft.unwired.append("anything to read")
    read_maintains(draft)
    prose = [*(b for part in draft.parts.values() for b in part.prose), *contract.section("Goal", INTRO, "Continuity")]
    draft.english = is_english(" ".join(block.text for block in prose if not block.pinned))
    for block in contract.section("Invariants"):
        try:
            if isinstance(maintains_form(block.marked), CheckForm):
                read_claim(draft, draft.top, block)
        except Rejected:
            continue  # only a postcondition is a form here
    for block in contract.section("Runtime"):
        try:
            _read_setting(draft, block, python)
        except ReactorError as error:
            draft.error("bad_runtime", block.line, str(error))
    for block in contract.section("Receives") if draft.gateway else ():
        for route in re.findall(r"\bPOST (/[\w/.~-]*[\w~/-])(?![\w/{<:-])", block.plain):
            if re.match(_OUR_ROUTES, route):
                draft.error("bad_route", block.line, f"`{route}` is one of Reactor's own routes. Choose another.")
            elif re.match(_HIDDEN_ROUTES, route):
                draft.warn("bad_route", block.line, f"`{route}` may hide one of Reactor's own routes. Choose another.")
            draft.routes.append(route)
    return draft


def _read_setting(draft: Draft, block: Block, python: Callable[[str], Body]) -> None:
    name, value, stray = setting_form(block.marked) or ("", "", "")
    if name in SETTINGS and name != "approval" and stray:
        raise Rejected(f"“{stray[:80]}” is not understood. Write `` `{name}`: value ``, and then only a remark.")
    if name == "model":
        draft.model = value
    elif name == "python":
        draft.python = python(value)
    elif name == "debounce":
        draft.debounce = normal(seconds(value))
    elif name in ("memory", "recall"):
        draft.memory = _recall(draft.memory, name, value)
    elif name == "pure":
        draft.pure = _switch(name, value)
    elif name == "complete":
        draft.complete = _switch(name, value)
    elif name == "timeout":
        draft.timeout = normal(seconds(value))
    elif name == "fold":
        if not draft.gateway:
            raise Rejected("only a gateway folds evidence. Add `kind: gateway` to the front matter.")
        if value.lower() not in _FOLDS:
            raise Rejected(f"`{value}` is not a fold. {suggest(value, _FOLDS)}")
        draft.fold = value.lower()  # type: ignore[assignment]
        draft.decide("fold", f"evidence is folded by {draft.fold}", "stated", block.text)
    elif name not in SETTINGS:
        _unknown_setting(draft, block, name)


def _recall(stated: Recall | None, name: str, value: str) -> Recall | None:
    """`stated` with a `memory` or `recall` setting added."""
    recall, value = stated or Recall(), value.lower()
    if name == "recall":
        if value not in STRATEGIES:
            raise Rejected(f"`{value}` is not a strategy of recall. {suggest(value, STRATEGIES)}")
        return Recall(recall.tokens, value)
    if value in ("true", "false"):
        return recall if value == "true" else None
    digits = value.replace(",", "").removesuffix("tokens").strip()
    if not (digits.isascii() and digits.isdigit() and len(digits) < 9 and int(digits) <= _MOST_TOKENS):
        raise Rejected(f"`memory` is true, false or up to {_MOST_TOKENS:,} tokens of recall, not `{value}`.")
    return Recall(int(digits), recall.strategy)


def _unknown_setting(draft: Draft, block: Block, name: str) -> None:
    first, *rest = re.findall(r"[\w-]+", block.plain.lower()) or [""]
    if not name and first in SETTINGS and (first != "approval" or rest) and len(rest) < 4:
        raise Rejected(f"this starts as a setting, but is not one. Write `` `{first}`: value ``.")
    if name not in _OPENPROSE_SETTINGS and name:
        if meant := near_miss(name, SETTINGS):
            raise Rejected(f"`{name}` is not a runtime setting. Did you mean `{meant}`?")
        draft.warn("unknown_setting", block.line, f"`{name}` is not a runtime setting. {suggest(name, SETTINGS)}")
    elif not name and first != "approval" and block.kind != "heading":
        draft.report("note", "unknown_setting", block.line, "this is no setting, so nothing reads it.")


def _switch(name: str, value: str) -> bool:
    if value.lower() not in ("true", "false"):
        raise Rejected(f"`{name}` is true or false, not `{value}`.")
    return value.lower() == "true"


def _is_bare_pin(block: Block) -> bool:
    """It repeats the words above it, unless the author has added a remark."""
    return block.pinned and (block.kind == "fence" or block.text.endswith(("`", ")")))
