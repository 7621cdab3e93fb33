"""Finding and reading a project's contracts."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from reactor.contract.parse import KINDS, SECTIONS, SUFFIX, Contract, parse
from reactor.core.errors import Diagnostic, ReactorError
from reactor.core.files import TextError, read_text

FILE_LIMIT = 1 << 20
_TEXT_SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".prose", ".prosemd")
_CONTRACT_HEADING = re.compile(r"^#+ +(?:maintains|requires|ensures|returns|receives|emits|goal)\b", re.I | re.M)
_MOST_LOOKED_AT = 100
_ENTRY_LIMIT = 100_000


def load_contracts(project: Path, edited: Mapping[str, str] = {}) -> tuple[list[Contract], list[Diagnostic]]:
    """`edited` has text to read in place of some of the files."""
    contracts: list[Contract] = []
    diagnostics: list[Diagnostic] = []
    others: dict[Path, list[Path]] = defaultdict(list)
    for path in sorted(contract_files(project, _TEXT_SUFFIXES)):
        if not path.name.lower().endswith(SUFFIX):
            others[path.parent].append(path)
            continue
        file = _relative(path, project)
        try:
            found, notes = parse(edited.get(file) or read_text(path, FILE_LIMIT), file)
        except TextError as error:
            found, notes = [], [Diagnostic("unreadable", "error", None, file, error.line, str(error))]
        contracts += found
        diagnostics += notes
    for paths in others.values():
        # Among so many documents, only a name that is nearly right is worth a look.
        for path in paths if len(paths) <= _MOST_LOOKED_AT else [p for p in paths if "prose" in p.name.lower()]:
            diagnostics += _misnamed(path, _relative(path, project), contracts)
    if not diagnostics and not contracts:
        remedy = "Name a project with --project, or start one with `reactor init`."
        raise ReactorError(f"{project} holds no `*{SUFFIX}` contracts. {remedy}")
    if contracts and not any(contract.is_node for contract in contracts):
        message = "there is no responsibility or gateway here, so nothing will run."
        diagnostics.append(Diagnostic("no_nodes", "warning", None, contracts[0].file, contracts[0].line, message))
    return contracts, diagnostics


def _relative(path: Path, project: Path) -> str:
    return path.relative_to(project).as_posix().encode(errors="replace").decode()


def _misnamed(path: Path, file: str, contracts: list[Contract]) -> Iterator[Diagnostic]:
    """A contract in a file that its name keeps from being read. Where contracts are kept, that is an error."""
    try:
        source = read_text(path, FILE_LIMIT)
    except TextError:
        return
    stem = re.sub(r"[-_ ]prose$", "", path.name.partition(".")[0], flags=re.IGNORECASE)
    found = parse(source, stem + SUFFIX)[0] if _CONTRACT_HEADING.search(source) else []
    stated = re.match(rf"\s*---\n(?:.+\n)*?kind: *(?:{'|'.join(KINDS)})\b", source)
    for contract in found[:1]:
        sections = contract.sections.keys() & SECTIONS
        if "Maintains" in sections or (stated and sections):
            folders = {PurePosixPath(other.file).parent for other in contracts} | {PurePosixPath()}
            is_copy = any(other.name == contract.name for other in contracts)
            meant = PurePosixPath(file).parent in folders and not is_copy
            remedy = f"Did you mean `{stem}{SUFFIX}`? If it is not to run, move it to a hidden folder."
            message = f"this looks like a contract, but only `*{SUFFIX}` files are read. {remedy}"
            yield Diagnostic("misnamed", "error" if meant else "warning", None, file, 1, message)


def contract_files(project: Path, suffixes: tuple[str, ...] = (SUFFIX,)) -> Iterator[Path]:
    """Hidden entries, `node_modules`, virtual environments and linked folders are passed over."""
    seen = 0
    for folder, folders, files in os.walk(project):
        seen += len(folders) + len(files)
        if seen > _ENTRY_LIMIT:
            raise ReactorError(
                f"{project} holds over {_ENTRY_LIMIT:,} files. Name the contracts' folder with --project."
            )
        if "pyvenv.cfg" in files and Path(folder) != project:
            folders.clear()
        folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
        yield from (Path(folder, n) for n in files if n.lower().endswith(suffixes) and not n.startswith("."))
