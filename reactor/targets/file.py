"""The `path` target: a file is kept the same as a truth, or as a file published with it."""

import asyncio
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, TypeAlias

import msgspec

from reactor.core.errors import NotFoundError, ReactorError
from reactor.core.files import not_ours, write_whole
from reactor.core.jsonvalue import Json, Object, digest, encode, fingerprint
from reactor.core.plan import ATOMIC, Node
from reactor.core.records import Unit
from reactor.ledger.history import History
from reactor.ledger.outbox import Message, Queued
from reactor.ledger.reader import Reader
from reactor.project.config import FILE_NAMES
from reactor.project.project import Project
from reactor.queries.table_files import FORMATS
from reactor.queries.tables import Table, facet_of
from reactor.queries.truths import plan_or_empty, published, read_file
from reactor.reflex.discovery import REFLEX_SUFFIXES
from reactor.targets.target import Fault, Mirror, Rule, Wrong
from reactor.targets.written import Written

_Content: TypeAlias = Iterable[bytes] | None  # None where there is nothing to write
_KEY = "{key}"
_LONGEST_KEY = 150  # bytes, where a file's name has 255
_CHUNK = 1 << 20
_ENDINGS = {ending: ending for ending in FORMATS} | {"ndjson": "jsonl"}
# No program would open text under such a name.
_UNWRITTEN = ("xls", "xlsm", "xlsb", "ods", "doc", "docx", "odt", "pdf", "parquet", "zip", "gz")
_DATABASES = ("db", "sqlite", "sqlite3")
_SUFFIXES, _NAMES = (".prose.md", ".py", *REFLEX_SUFFIXES), (*FILE_NAMES, "reactor.lock", ".env")
_PROJECT_FILE = re.compile(
    rf"(?i)(?:{'|'.join(map(re.escape, _SUFFIXES))}|(?:^|/)(?:{'|'.join(map(re.escape, _NAMES))}))(?:/|$)"
)


class File(Mirror):
    kind = "file"

    def check(self, rule: Rule, earlier: list[Rule], project: Project, writing: bool) -> None:
        written, node = rule.written, self.node_of(rule, "path")
        if written.file and rule.facet != ATOMIC:
            raise Wrong("file", f"a file is published by a whole node. Write `node: {node.name}`.")
        if _KEY in written.path and not node.keyed:
            raise Wrong("path", f"`{node.name}` is not keyed, so there is no `{_KEY}`. Leave it out.")
        if _KEY not in written.path and node.keyed and written.file:
            raise Wrong("path", f"each instance of `{node.name}` has its own files. Put `{_KEY}` in the path.")
        if fault := _path_fault(written.path, project):
            raise Wrong("path", fault)
        if any(written.path == other.written.path for other in earlier):
            raise Wrong("path", "an entry above writes to it too. Give each its own.")
        if not written.file and (ending := _ending(written.path)) in _UNWRITTEN:
            raise Wrong("path", f"Reactor does not write `.{ending}`. End it in `.xlsx`, `.csv`, `.jsonl` or `.json`.")
        if not written.file and _ending(written.path) in _DATABASES:
            raise Wrong("path", f"for a database, write `sql: sqlite:///{written.path}` and `table: {node.name}`.")
        try:
            if self.shows_state(rule):
                facet_of(node, rule.facet)
            if writing:
                _take_over(project, written.path, _Wanted(node.name, rule.facet, written.file))
        except ReactorError as error:
            raise Wrong("path", str(error)) from None

    def shows_state(self, rule: Rule) -> bool:
        return not rule.written.file and _ending(rule.written.path) in _ENDINGS

    def message(self, rule: Rule, key: str | None) -> Message:
        assert rule.node
        path = rule.written.path
        wanted = _Wanted(rule.node.name, rule.facet, rule.written.file, key if _KEY in path else None)
        identity = fingerprint([path, wanted.key])[:32]
        return Message(identity, rule.origin, path, msgspec.structs.asdict(wanted), kind=self.kind)

    async def send(self, message: Queued, project: Project) -> None:
        writing = asyncio.ensure_future(asyncio.to_thread(_mirror, project, message.target, message.body))
        try:
            await asyncio.shield(writing)
        except ReactorError as error:
            raise Fault(str(error).rstrip("."), quick=False, its_own=True) from None
        finally:
            # A thread cannot be cancelled, and must not write after the next holder of the lock has.
            await asyncio.gather(writing, return_exceptions=True)


class _Wanted(msgspec.Struct, frozen=True):
    """What to write. With no `key`, that is for every instance."""

    node: str
    facet: str
    file: str
    key: str | None = None


def _path_fault(written: str, project: Project) -> str | None:
    """Evidence decides what is written, and with `{key}` where. It must never become a part of the project."""
    if "\0" in written or written.endswith("/") or (path := _placed(written, project)).is_dir():
        return "it must name a file, such as `out/digest.json`."
    if path.is_relative_to(project.state) or _PROJECT_FILE.search(written):
        return "it is in the state directory, or would be read as a part of the project. Choose another."
    fixed = _placed(written.partition(_KEY)[0] + "_", project).parent
    if _KEY in written and any(own.is_relative_to(fixed) for own in (project.root.resolve(), project.state)):
        return f"a key could name one of your own files. Give these a folder to themselves, as in `out/{_KEY}.json`."
    return None


def _mirror(project: Project, written: str, body: bytes) -> None:
    """Raises `ReactorError`. It writes what stands now, so no order of calls leaves an old truth behind."""
    ours, refusal, wanted = Written(project), None, msgspec.json.decode(body, type=_Wanted)
    for key, path, content in _files(project, written, wanted, _ENDINGS.get(_ending(written))):
        try:
            if content is None:
                if key and path in ours:
                    path.unlink(missing_ok=True)
                    ours.discard(path)
                continue
            with _spooled(content) as made:
                if _holds(path, made):
                    ours.add(path)
                elif _is_foreign(path, ours):
                    refusal = refusal or not_ours(path)  # the files of the other keys are still written
                else:
                    ours.add(path)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_whole(path, _chunks(made))
        except OSError as error:
            raise ReactorError(f"Cannot write {path}: {error.strerror}. Check its folder.") from None
    if refusal:
        raise refusal


def _take_over(project: Project, written: str, wanted: _Wanted) -> None:
    """Raises `ReactorError` if the path names a file that is someone else's.

    A file that holds just the truth, as a table or as JSON, is taken for Reactor's, as after a restore or an upgrade.
    """
    ours, place = Written(project), _placed(written, project)
    if place not in ours:
        with suppress(OSError):
            for form in {_ENDINGS.get(_ending(written)), None}:
                for _, path, content in _files(project, written, wanted, form):
                    if content is not None and path.is_file():
                        with _spooled(content) as made:
                            if _holds(path, made):
                                ours.add(path)
            if _KEY in written:
                ours.add(place)  # so that its files are gone through only once
        if _is_foreign(place, ours):
            raise not_ours(place)


def _files(project: Project, written: str, wanted: _Wanted, form: str | None) -> Iterator[tuple[str, Path, _Content]]:
    """Each key with its file, in a table's `form` if there is one. A content must be read before the next is taken."""
    with project.reading() as ledger:
        try:
            node = plan_or_empty(ledger).node(wanted.node)
        except NotFoundError:  # it has left the plan, or is yet to enter it
            return
        keys: Iterable[str | None] = [None]
        if _KEY in written:
            keys = ledger.page(node.name, "", -1) if wanted.key is None else filter(None, [wanted.key])
        for key in keys:
            yield key or "", _placed(_filled(written, key or ""), project), _content(ledger, node, wanted, key, form)


def _content(ledger: Reader, node: Node, wanted: _Wanted, key: str | None, form: str | None) -> _Content:
    if wanted.file:
        content = published(ledger, node, key or "").get(wanted.file)
        return [read_file(ledger, content)] if content else None
    if node.keyed and key is None:
        if form:
            return FORMATS[form].write(Table(ledger, node, wanted.facet, settled=True))
        truths = ledger.truths(node.name).items()
        return [_as_file({unit.key: _part(truth.value(), wanted.facet) for unit, truth in truths if unit.key})]
    unit = Unit(node.name, key or "")
    if (outline := History(ledger).as_of().outline(unit)) is None:
        return None
    # A render that writes its own CSV as text has it saved as it is.
    if form == "xlsx" or (form and not isinstance(outline.fields.get(wanted.facet), str)):
        return FORMATS[form].write(Table(ledger, node, wanted.facet, key, settled=True))
    return [_as_file(_part(ledger.truths(*unit)[unit].value(), wanted.facet))]


def _part(truth: Object, facet: str) -> Json:
    return truth if facet == ATOMIC else truth.get(facet)


def _as_file(value: Json) -> bytes:
    return value.encode() if isinstance(value, str) else msgspec.json.format(encode(value), indent=2) + b"\n"


def _ending(written: str) -> str:
    return Path(written).suffix[1:].lower()


@contextmanager
def _spooled(chunks: Iterable[bytes]) -> Iterator[IO[bytes]]:
    with SpooledTemporaryFile(_CHUNK) as file:
        for chunk in chunks:
            file.write(chunk)
        yield file


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, _CHUNK), b"")


def _holds(path: Path, made: IO[bytes]) -> bool:
    if not path.is_file() or path.stat().st_size != made.seek(0, os.SEEK_END):
        return False
    with path.open("rb") as file:
        return all(chunk == file.read(len(chunk)) for chunk in _chunks(made))


def _is_foreign(path: Path, ours: Written) -> bool:
    return path.is_file() and path.stat().st_size > 0 and path not in ours


def _filled(written: str, key: str) -> str:
    """A key is one part of a name, whatever it holds, and no two keys share one."""
    name = re.sub(r"^[.~]|\.$|[^\w.@+-]", lambda sign: "".join(f"%{byte:02X}" for byte in sign[0].encode()), key)
    if _PROJECT_FILE.search(written.replace(_KEY, name)):
        name = "".join(f"%{byte:02X}" for byte in key.encode())
    if len(name.encode()) > _LONGEST_KEY:
        name = f"{name.encode()[: _LONGEST_KEY - 33].decode(errors='ignore')}~{digest(key.encode())[:32]}"
    return written.replace(_KEY, name)


def _placed(written: str, project: Project) -> Path:
    return (project.root / os.path.expanduser(written)).resolve()  # noqa: PTH111
