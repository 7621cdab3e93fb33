"""The `path` target: a file is kept the same as a truth, or as a file published with it."""

import asyncio
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from reactor.core.errors import NotFoundError, ReactorError
from reactor.core.files import not_ours, write_whole
from reactor.core.jsonvalue import Json, Object, digest, encode, fingerprint
from reactor.core.plan import ATOMIC, Node
from reactor.core.records import Unit
from reactor.ledger.outbox import Message, Queued
from reactor.ledger.reader import Reader
from reactor.project.config import FILE_NAMES
from reactor.project.project import Project
from reactor.queries.truths import plan_or_empty, published, read_file
from reactor.reflex.discovery import REFLEX_SUFFIXES
from reactor.targets.target import Fault, Mirror, Rule, Wrong

_KEY = "{key}"
_LONGEST_KEY = 150  # bytes, where a file's name has 255
_SUFFIXES, _NAMES = (".prose.md", ".py", *REFLEX_SUFFIXES), (*FILE_NAMES, "reactor.lock", ".env")
_PROJECT_FILE = re.compile(
    rf"(?i)(?:{'|'.join(map(re.escape, _SUFFIXES))}|(?:^|/)(?:{'|'.join(map(re.escape, _NAMES))}))(?:/|$)"
)


class File(Mirror):
    kind = "file"

    def check(self, rule: Rule, earlier: list[Rule], project: Project, writing: bool) -> None:
        written, node = rule.written, rule.node
        if node is None:
            raise Wrong("path", "say with `node` whose truth to write.")
        if rule.events != {"moves"}:
            raise Wrong("on", "a `path` follows the truth, and takes no other event. Use `url` or `slack`.")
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
        if writing:
            try:
                _take_over(project, written.path, _Wanted(node.name, rule.facet, written.file))
            except ReactorError as error:
                raise Wrong("path", str(error)) from None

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


class Written:
    """The files that Reactor wrote and cannot tell by how they start. Each has a mark in the state directory.

    One that `notify` keeps is known by its path, and is put right if it is edited. Any other is known by its content.
    """

    def __init__(self, project: Project) -> None:
        self._marks, self._root = project.state / "written", project.root.resolve()

    def __contains__(self, file: Path | bytes) -> bool:
        return self._mark(file).exists()

    def add(self, file: Path | bytes) -> None:
        """Before the file is written, so that a crash between the two leaves no file unaccounted for."""
        self._marks.mkdir(0o700, exist_ok=True)
        self._mark(file).touch(0o600)

    def discard(self, file: Path | bytes) -> None:
        self._mark(file).unlink(missing_ok=True)

    def _mark(self, file: Path | bytes) -> Path:
        if isinstance(file, Path):  # by its place in the project, which may be moved
            file = os.fsencode(file.relative_to(self._root) if file.is_relative_to(self._root) else file)
        return self._marks / digest(file)[:32]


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
    ours, refusal = Written(project), None
    for key, path, content in _files(project, written, msgspec.json.decode(body, type=_Wanted)):
        try:
            if content is None:
                if key and path in ours:
                    path.unlink(missing_ok=True)
                    ours.discard(path)
            elif _holds(path, content):
                ours.add(path)
            elif _is_foreign(path, ours):
                refusal = refusal or not_ours(path)  # the files of the other keys are still written
            else:
                ours.add(path)
                path.parent.mkdir(parents=True, exist_ok=True)
                write_whole(path, [content])
        except OSError as error:
            raise ReactorError(f"Cannot write {path}: {error.strerror}. Check its folder.") from None
    if refusal:
        raise refusal


def _take_over(project: Project, written: str, wanted: _Wanted) -> None:
    """Raises `ReactorError` if the path names a file that is someone else's.

    A file that holds just what would be written is taken for Reactor's, as after a restore or an upgrade.
    """
    ours, place = Written(project), _placed(written, project)
    if place not in ours:
        with suppress(OSError):
            for _, path, content in _files(project, written, wanted):
                if content is not None and _holds(path, content):
                    ours.add(path)
            if _KEY in written:
                ours.add(place)  # so that its files are gone through only once
        if _is_foreign(place, ours):
            raise not_ours(place)


def _files(project: Project, written: str, wanted: _Wanted) -> Iterator[tuple[str, Path, bytes | None]]:
    with project.reading() as ledger:
        try:
            node = plan_or_empty(ledger).node(wanted.node)
        except NotFoundError:  # it has left the plan, or is yet to enter it
            return
        for key, content in _contents(ledger, node, wanted, each=_KEY in written):
            yield key, _placed(_filled(written, key), project), content


def _contents(ledger: Reader, node: Node, wanted: _Wanted, each: bool) -> Iterator[tuple[str, bytes | None]]:
    """By key. None where there is nothing to write."""
    if wanted.file:
        every = ledger.page(node.name, "", -1) if each and wanted.key is None else [wanted.key or ""]
        for key in every:
            content = published(ledger, node, key).get(wanted.file)
            yield key, read_file(ledger, content) if content else None
        return
    truths = ledger.truths(node.name, wanted.key if node.keyed else "")
    values = {unit.key: _part(truth.value(), wanted.facet) for unit, truth in truths.items()}
    if not node.keyed:
        yield "", _as_file(values[""]) if Unit(node.name) in truths else None
    elif not each:
        yield "", _as_file({key: value for key, value in values.items() if key})
    else:
        for key in filter(None, values if wanted.key is None else [wanted.key]):
            yield key, _as_file(values[key]) if key in values else None


def _part(truth: Object, facet: str) -> Json:
    return truth if facet == ATOMIC else truth.get(facet)


def _as_file(value: Json) -> bytes:
    return value.encode() if isinstance(value, str) else msgspec.json.format(encode(value), indent=2) + b"\n"


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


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
