"""`compile --pin`: the decisions as exact forms, written into the contracts below the author's words.

Lines are only added, but for the digest on the line that opens a list of pins.
"""

import codecs
import difflib
import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from reactor.compiler.draft import Draft, Pin
from reactor.compiler.graph import aspects
from reactor.compiler.maintains import facet_name
from reactor.contract.discover import FILE_LIMIT
from reactor.contract.parse import PIN_MARK, Contract, parse
from reactor.core.errors import ReactorError
from reactor.core.files import decode_text, read_bytes, write_whole
from reactor.core.plan import Plan

_MARK = "Pinned from the words above ({}):"
_HEADINGS = {"Maintains": ("Maintains", "Ensures", "Returns")}
_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True, slots=True)
class Edit:
    file: str
    before: bytes
    after: bytes

    @property
    def text(self) -> str:
        return decode_text(self.after)

    @property
    def diff(self) -> str:
        old, new = (text.removesuffix("\n").split("\n") for text in (decode_text(self.before), self.text))
        return "\n".join(difflib.unified_diff(old, new, self.file, self.file, lineterm="", n=2))

    def write(self, project: Path) -> None:
        path = (project / self.file).resolve()
        mode = path.stat().st_mode
        write_whole(path, [self.after])
        path.chmod(mode)


def edits_for(project: Path, drafts: list[Draft]) -> list[Edit]:
    pins: dict[str, dict[int, tuple[Contract, list[Pin]]]] = defaultdict(dict)
    for draft in drafts:
        if draft.pins or draft.contract.marks or draft.pinned:
            pins[draft.contract.file].setdefault(draft.contract.line, (draft.contract, draft.pins))
    edits = (_edit(project, file, own) for file, own in sorted(pins.items()))
    return [edit for edit in edits if edit.after != edit.before]


def differences(plan: Plan, pinned: Plan) -> list[str]:
    """What pinning would change, of all that it must not."""
    after = {node.name: node for node in pinned.nodes}
    moved = [node for node in plan.nodes if node.fingerprint != after[node.name].fingerprint]
    return [f"the {' and '.join(aspects(node, after[node.name]))} of `{node.name}`" for node in moved]


def _edit(project: Path, file: str, pins: dict[int, tuple[Contract, list[Pin]]]) -> Edit:
    before = read_bytes(project / file, FILE_LIMIT)
    encoding = _ENCODINGS.get(before[:2], "utf-8")  # each of which keeps a byte-order mark as a character
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", before.decode(encoding))
    newline = next((line[len(line.rstrip("\r\n")) :] for line in lines if line[-1] in "\r\n"), "\n")
    added: dict[int, list[str]] = defaultdict(list)
    # The file is read again, since a model may have taken minutes.
    for contract in parse(decode_text(before), file)[0]:
        if contract.line in pins:
            compiled, own = pins[contract.line]
            if compiled.headings != contract.headings:
                raise ReactorError(f"{file} changed during the compile, so nothing was pinned. Run it again.")
            for line in contract.marks:
                lines[line - 1] = PIN_MARK.sub(_MARK.format(contract.digest), lines[line - 1])
            _place(contract, own, lines, added)
    for at, new in sorted(added.items(), reverse=True):
        if lines[at - 1][-1] not in "\r\n":
            lines[at - 1] += newline
        lines[at:at] = [line + newline for line in new]
    after = "".join(lines).encode(encoding)
    if after != before and not os.access(project / file, os.W_OK):
        raise ReactorError(f"{file} is read-only, so nothing was pinned. Make it writable.")
    return Edit(file, before, after)


def _place(contract: Contract, pins: list[Pin], lines: list[str], added: dict[int, list[str]]) -> None:
    """Puts each pin in `added`, under the number of the line that it is to follow."""
    places: dict[tuple[str, int | None], list[str]] = defaultdict(list)
    for pin in dict.fromkeys(pins):
        places[pin.section, _heading(contract, pin)] += [pin.form] if pin.form else []
    # One mark says that all the words have been read.
    needed = {place: forms for place, forms in places.items() if forms}
    needed = needed or ({} if contract.marks else dict(list(places.items())[:1]))
    for (section, heading), forms in sorted(needed.items(), key=lambda place: place[0][1] is None):
        at = _end(contract, section, heading, lines)
        opening = ["", f"### {section if contract.is_node else 'Returns'}"] if heading is None else []
        last = max(
            (b for b in contract.section(*contract.sections) if b.line <= at), key=lambda b: b.line, default=None
        )
        if heading is None or not (last and last.pinned and last.line > heading):
            opening += ["", _MARK.format(contract.digest)] + [""] * bool(forms)
        forms = [form if form.startswith("```") else f"- {form}" for form in dict.fromkeys(forms)]
        added[at] += opening + "\n".join(sorted(forms, key=lambda form: form[0] == "-")).split("\n") * bool(forms)


def _heading(contract: Contract, pin: Pin) -> int | None:
    """The line of the facet's heading, or else of the section's."""
    names = _HEADINGS.get(pin.section, (pin.section,))
    facets = (
        b.line
        for b in contract.section(*names)
        if b.kind == "heading" and b.depth == 4 and facet_name(b)[0] == pin.facet
    )
    return next(facets, None) or next((line for line, name in contract.headings if name in names), None)


def _end(contract: Contract, section: str, heading: int | None, lines: list[str]) -> int:
    """The last line of what stands under a heading, or with none of the contract."""
    ends = [contract.end or len(lines) + 1, *(line for line, _ in contract.headings if heading)]
    if section in _HEADINGS and heading:
        ends += [b.line for b in contract.section(*_HEADINGS[section]) if b.kind == "heading" and b.depth == 4]
    at = min(end for end in ends if end > (heading or 0)) - 1
    while at > 1 and not lines[at - 1].strip():
        at -= 1
    return at
