"""Headings that are nearly right, under which a contract's needs or fields would be read as mere words."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress

from reactor.compiler.draft import Draft
from reactor.contract.forms import SETTINGS, FieldForm, cadence_form, maintains_form, setting_form, spans
from reactor.contract.markdown import Block
from reactor.contract.needs import need_form
from reactor.contract.parse import INTRO, SECTIONS, Contract
from reactor.contract.spelling import near_miss
from reactor.core.errors import Diagnostic, Rejected
from reactor.core.plan import BODY_KINDS, Node

# Any other section goes to the model as it is, whatever it is called.
_READ_BY_CODE = (
    *("Requires", "Maintains", "Ensures", "Continuity", "Schedule", "Receives", "Emits", "Runtime", "Execution"),
    *("Parameters", "Returns", "Environment", "Tools", "Skills", "Criteria", "Postconditions"),
)
_OTHER_WORDS = {
    "Requires": r"inputs?|needs?|requirements?|requiring|depend(?:s on|encies)|subscri\w+(?: to)?|reads",
    "Maintains": r"outputs?|produces|maintaining",
}
# Under the other known headings, `model`: … may be a field, a need or a parameter of that name.
_NO_NAMES = ("Goal", "Description", "Continuity", "Schedule", "Invariants", "Strategies", "Shape")
_MOVE = "this form is not read here. Move it under `### {}`."


def misspelt_headings(contract: Contract) -> list[Diagnostic]:
    found = []
    for line, name in contract.headings if contract.kind != "test" else ():
        meant = None if name in SECTIONS else near_miss(name, _READ_BY_CODE)
        # `Exits` and `Edits` are words of their own. What a slip for `Emits` would list are names.
        if meant and (meant != "Emits" or contract.kind == "gateway"):
            message = f"`{name}` is not a section, so what is under it would not be read. Did you mean `### {meant}`?"
            found.append(Diagnostic("unknown_section", "error", contract.name, contract.file, line, message))
    return found


def check_headings(draft: Draft, nodes: Mapping[str, Node]) -> None:
    """To be called once it is wired."""
    contract = draft.contract
    if misspelt_headings(contract) or (draft.python and BODY_KINDS[draft.python.kind].watches):
        return
    unread = {name: body for name, body in contract.sections.items() if name not in SECTIONS or name == "Goal"}
    unlinked = set(nodes) - {link.need.node for link in draft.links} - {draft.name}
    lacks = {
        "Requires": not (draft.gateway or draft.links or "Requires" in contract.sections),
        "Maintains": not contract.sections.keys() & {"Maintains", "Ensures"},
    }
    for section, lacking in lacks.items():
        lines = [line for line, name in contract.headings if re.fullmatch(_OTHER_WORDS[section], name.lower())]
        lines += [b.line for body in contract.sections.values() for b in body if _calls_itself(section, b)]
        lines = lines if lacking else []
        for block in (block for body in unread.values() for block in body if block.kind == "bullet"):
            if _is_need(block, unlinked, lacking) if section == "Requires" else lacking and _is_field(block):
                lines.append(block.line)
        if lines:
            message = f"this is not under a heading that compile reads. Did you mean `### {section}`?"
            draft.error("unknown_section", min(lines), message)
            return
    _stray_forms(draft)
    if lacks["Requires"] and not contract.sections.keys() & SECTIONS:
        remedy = "Say what it reads under `### Requires`, and what it keeps under `### Maintains`."
        line = next((block.line for block in contract.section(INTRO)), contract.line)
        if contract.sections:
            draft.error("no_sections", line, f"this contract has no section, so it would render on nothing. {remedy}")
        else:
            draft.warn("no_sections", line, f"this contract is blank, so it waits. {remedy}")
    elif lacks["Requires"]:
        _named_gateways(draft, unread, {name for name, node in nodes.items() if node.gateway})


def _named_gateways(draft: Draft, sections: Mapping[str, list[Block]], gateways: set[str]) -> None:
    for section, body in sections.items():
        for block in body:
            listed = block.kind == "bullet" and section not in ("Goal", INTRO)
            quoted = gateways.intersection(spans(block.marked))
            if named := sorted(quoted or gateways.intersection(re.findall(r"[\w-]+", block.plain) * listed)):
                message = f"`{named[0]}` is named here, but this node reads nothing. Did you mean `### Requires`?"
                report = draft.error if quoted and section not in ("Goal", INTRO) else draft.warn
                report("unknown_section", block.line, message)
                return


def _calls_itself(section: str, block: Block) -> bool:
    """As "**Requires**" and "#### Requires" do."""
    return block.kind != "fence" and bool(re.match(rf"#*{section}\s*(?::|=*$)", block.plain, re.IGNORECASE))


def _stray_forms(draft: Draft) -> None:
    """Exact forms under a heading where they would do nothing."""
    for section, body in draft.contract.sections.items():
        for block in filter(_is_setting, body if section not in SECTIONS or section in _NO_NAMES else ()):
            draft.warn("unknown_section", block.line, _MOVE.format("Runtime"))
        for block in (block for block in body if block.kind == "bullet" and section not in ("Continuity", "Schedule")):
            meant = block.plain.lower().startswith("self-driven") or section in ("Cadence", "Freshness")
            with suppress(Rejected):
                if meant and cadence_form(block.marked):
                    draft.error("unknown_section", block.line, _MOVE.format("Continuity"))
                elif section not in SECTIONS and not isinstance(maintains_form(block.marked), FieldForm | None):
                    draft.warn("unknown_section", block.line, _MOVE.format("Maintains"))


def _is_need(block: Block, nodes: Collection[str], bare: bool) -> bool:
    """A `bare` name counts only in a node with nothing else to read."""
    with suppress(Rejected):
        if form := need_form(block.marked):
            return any(node in nodes and (bare or facet or form.each) for node, facet in form.targets)
    return False


def _is_setting(block: Block) -> bool:
    name, _, stray = setting_form(block.marked) or ("", "", "")
    return name in SETTINGS and (not stray or block.text.startswith("`approval`"))


def _is_field(block: Block) -> bool:
    with suppress(Rejected):
        return maintains_form(block.marked) is not None
    return False
