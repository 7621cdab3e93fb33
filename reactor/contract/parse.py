"""One `.prose.md` file as contracts: front matter, title and sections."""

import re
import unicodedata
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from reactor.contract.markdown import Block, blocks
from reactor.contract.spelling import near_miss
from reactor.core.errors import Diagnostic, suggest
from reactor.core.files import TextError
from reactor.core.jsonvalue import fingerprint
from reactor.core.yamltext import load_yaml

SUFFIX = ".prose.md"
INTRO = "About"
KINDS = ("responsibility", "gateway", "function", "pattern", "test")
SECTIONS = (
    *("Goal", "Description", "Requires", "Maintains", "Continuity", "Receives", "Schedule", "Emits", "Payload"),
    *("Parameters", "Returns", "Execution", "Invariants", "Strategies", "Errors", "Shape", "Runtime"),
    *("Environment", "Tools", "Skills", "Ensures", "Criteria", "Postconditions"),
)
PIN_MARK = re.compile(r"Pinned from the words above \((\w{8})\):")
_READ_AS_PROSE = ("Requires", "Maintains", "Ensures", "Returns", "Criteria", "Postconditions", "Continuity", "Schedule")


@dataclass(slots=True)
class Contract:
    """`headings` has the line of each section's heading, and `end` that of the next contract, if there is one.

    `marks` has the digest on each line that opens a list of pins, by line.
    """

    file: str
    line: int
    name: str
    kind: str = "responsibility"
    id: str = ""
    title: str = ""
    subject: str = ""
    inline: bool = False
    sections: dict[str, list[Block]] = field(default_factory=dict)
    headings: list[tuple[int, str]] = field(default_factory=list)
    marks: dict[int, str] = field(default_factory=dict)
    end: int | None = None

    @property
    def is_node(self) -> bool:
        return self.kind in ("responsibility", "gateway")

    @property
    def digest(self) -> str:
        """Of the author's words, in the sections whose prose compile reads."""
        return fingerprint([str(block) for block in self.section(*_READ_AS_PROSE) if not block.pinned])[:8]

    @property
    def pinned(self) -> bool:
        """Whether its pins say all that its prose does, so that the prose need not be read."""
        return bool(self.marks) and self.digest in self.marks.values()

    def section(self, *names: str) -> list[Block]:
        return [block for name in names for block in self.sections.get(name, ())]


def parse(source: str, file: str) -> tuple[list[Contract], list[Diagnostic]]:
    """Any text gives contracts or diagnostics. `source` has LF line ends."""
    lines = unicodedata.normalize("NFC", source).split("\n")
    try:
        header, body_start = _front_matter(lines)
    except TextError as error:
        return [], [Diagnostic("front_matter", "error", None, file, error.line, str(error))]
    node_id = header.get("id", ("", 1))[0]
    path = PurePosixPath(file)  # a candidate's may have any ending
    stem = path.name[: -len(SUFFIX)] if path.name.lower().endswith(SUFFIX) else path.stem
    name, line = header.get("name") or (stem, 1)
    main, diagnostics = Contract(file, line, name, id=node_id, subject=header.get("subject", ("", 1))[0]), []
    kind, kind_line = header.get("kind", (main.kind, 1))
    if kind.lower() in KINDS:
        main.kind = kind.lower()
    elif meant := near_miss(kind.lower(), KINDS):
        message = f"`{kind}` is not a kind. Did you mean `{meant}`?"
        return [], [Diagnostic("unknown_kind", "error", name, file, kind_line, message)]
    else:
        message = f"`{kind}` is not a kind, so this is read as a responsibility. {suggest(kind.lower(), KINDS)}"
        diagnostics.append(Diagnostic("unknown_kind", "warning", name, file, kind_line, message))
    contracts = _split(main, blocks("\n".join(lines[body_start:]), body_start + 1))
    if contracts[1:] and "kind" not in header and not main.sections.keys() & SECTIONS:
        del contracts[0]  # the file only holds others
    for contract in contracts:
        if not re.fullmatch(r"[^\[\]/@\x00-\x1f][^\[\]/\x00-\x1f]{0,199}", contract.name):
            message = (
                f"`{contract.name}` cannot be a name. Use 1 to 200 characters, without `/`, `[`, `]` or a leading `@`."
            )
            diagnostics.append(Diagnostic("bad_name", "error", None, file, contract.line, message))
    return contracts, diagnostics


def _front_matter(lines: list[str]) -> tuple[dict[str, tuple[str, int]], int]:
    """The keys that matter, each with its line. Others are ignored, even where they are not valid YAML."""
    start = next((n for n, line in enumerate(lines) if line.strip()), 0)
    if lines[start].strip() != "---":
        return {}, 0
    end = next((n for n in range(start + 1, len(lines)) if lines[n].rstrip() in ("---", "...")), None)
    if end is None:
        raise TextError("the front matter never ends. Close it with a line of `---`.", start + 1)
    header: dict[str, tuple[str, int]] = {}
    for number in range(start + 1, end):
        if match := re.fullmatch(r"subject\s*:(.*?)(?: #.*)?", lines[number], re.IGNORECASE):
            header.setdefault("subject", (match[1].strip(" \t\"'"), number + 1))  # only a test's need make sense
        elif match := re.fullmatch(r"(name|kind|id)\s*:(.*)", lines[number], re.IGNORECASE):
            try:
                value = load_yaml(match[2].strip())
            except TextError as error:
                raise TextError(str(error), number + 1) from None
            if isinstance(value, dict | list):
                raise TextError(f"`{match[1]}` must be plain text. Put it in quotes.", number + 1)
            if value is not None:
                written = value if isinstance(value, str) else match[2].split(" #")[0]
                header.setdefault(match[1].lower(), (written.strip(), number + 1))
    for number in range(start + 1, end):
        key, _, value = lines[number].partition(":")
        if "kind" not in header and value.strip() in KINDS and (key == "type" or near_miss(key, ["kind"])):
            raise TextError(f"`{key.strip()}` is not read. Did you mean `kind`, at the start of the line?", number + 1)
    return header, end + 1


def _split(main: Contract, body: list[Block]) -> list[Contract]:
    contracts, section, subject = [main], INTRO, main.subject if main.kind == "test" else main.name
    pinning = False
    for block in body:
        current, mark = contracts[-1], PIN_MARK.fullmatch(block.text)
        pinning = bool(mark) or (pinning and block.kind in ("bullet", "fence"))
        if mark:
            current.marks[block.line] = mark[1]
        elif block.kind != "heading" or block.depth > 3:
            current.sections.setdefault(section, []).append(replace(block, pinned=True) if pinning else block)
        elif block.depth == 1 and not current.title:
            current.title, section = block.plain, INTRO
            current.headings.append((block.line, INTRO))
        elif block.depth == 2 and _starts_contract(block):
            contracts.append(Contract(main.file, block.line, block.plain, subject=subject, inline=True))
            section, current.end = INTRO, block.line
        else:
            heading, _, content = block.marked.partition(":")
            section = _section_name(replace(block, marked=heading).plain)
            section = "Maintains" if section == "Facets" and "Maintains" in current.sections else section
            current.sections.setdefault(section, [])
            current.headings.append((block.line, section))
            if content.strip():
                text = block.text.partition(":")[2].strip(" *")
                current.sections[section].append(Block("paragraph", block.line, text, content.strip()))
    for inline in contracts[1:]:
        inline.kind = _inline_kind(inline)
    return contracts


def _starts_contract(heading: Block) -> bool:
    """`## format-line` names a contract. `## Overview` and `## Goal` are headings of the one above."""
    name = heading.plain
    is_slug = re.fullmatch(r"[\w.-]+", name) and (not name[0].isupper() or re.search(r"[-_]|.[A-Z][a-z]", name))
    return bool(is_slug) and name.capitalize() not in SECTIONS


def _section_name(heading: str) -> str:
    first = heading.split()[0].capitalize() if heading.split() else ""
    return first if first in SECTIONS else heading.strip().capitalize() or "Notes"


def _inline_kind(contract: Contract) -> str:
    for block in contract.section(INTRO):
        if (stated := re.search(r"\bkind:\s*(\w+)", block.text)) and stated[1] in KINDS:
            return stated[1]
    if "Maintains" not in contract.sections:
        return "function"
    return "gateway" if contract.sections.keys() & {"Receives", "Emits"} else "responsibility"
