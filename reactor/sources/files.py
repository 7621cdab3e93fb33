"""What a folder on disk and one in an object store share: from their files to a poll, reading only what has changed."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import PurePosixPath
from typing import IO, NamedTuple

from msgspec.structs import replace

from reactor.core.errors import EvidenceError
from reactor.core.files import TextError
from reactor.core.jsonvalue import fingerprint
from reactor.core.version import VERSION as RELEASE
from reactor.dataflow.intake import Offered
from reactor.sources.evidence import FORMATS, TOO_LARGE, may_be_large, read_in_pieces
from reactor.sources.items import SIZE_LIMIT, Items
from reactor.sources.offers import names_items, offers
from reactor.sources.poll import SHOWN, Poll, Setup, Spooling
from reactor.sources.readings import Reading, Readings, digest_of
from reactor.sources.spool import Spool

LITTER = re.compile(r"(?i)(\.|~\$).*|thumbs\.db|desktop\.ini|.*(~|\.tmp|\.part|\.crdownload)")


class Moving(TextError):
    def __init__(self) -> None:
        super().__init__("it is still being written. It is read once it is still.")


class Listed(NamedTuple):
    """A file, or with a `fault` whatever cannot be read for now. An empty `version` says nothing of its content."""

    name: str
    version: str = ""
    size: int = 0
    fault: TextError | None = None


class Files(Spooling):
    """`file` reads the JSON at the top of the folder. `folder` reads every format, at any depth."""

    shows_all = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._settings, self._guide = setup.settings, setup.guide
        self._readings = Readings(setup.project.state, setup.cursor, writes=setup.modules is not None)

    @abstractmethod
    def opened(self, file: Listed) -> AbstractContextManager[IO[bytes]]:
        """Raises `TextError`, which is `Moving` if the file changes meanwhile."""

    def each(self, read: Callable[[Listed], Reading | TextError], files: list[Listed]) -> Iterable[Reading | TextError]:
        return map(read, files)

    def reads(self, name: str) -> bool:
        kind = _kind(name)
        return kind == "json" or bool(kind and self._settings.type == "folder")

    def polled(self, files: list[Listed], passed_over: list[str], spool: Spool, marks: dict[str, str]) -> Poll:
        files.sort(key=lambda file: file.name.split("/"))
        listing = [(file.name, file.version, str(file.fault or "")) for file in files]
        shown = fingerprint([self.rules, listing, sorted(passed_over)])
        if marks.get(SHOWN) == shown:
            return Poll()
        poll = Poll(spool, passed_over=sorted(passed_over))
        is_sure = True
        for done, (file, found) in enumerate(zip(files, self.each(self._reading, files), strict=True)):
            self.pace(f"reading `{self.setup.name}`", done, len(files))
            if isinstance(found, TextError):
                spool.extend([Offered(file.name, None, file.name, str(found), unread=True)])
                poll.unsettled |= isinstance(found, Moving)
                is_sure &= found is file.fault and not poll.unsettled
            else:
                spool.extend(found.offered())
                is_sure &= bool(file.version)
        self._readings.keep_only(file.name for file in files)
        poll.marks[SHOWN] = shown if is_sure else None
        return poll

    @cached_property
    def _reading_rules(self) -> dict[bool, str]:
        """By whether a file may be a table, whose reading also depends on the nodes below the gateway."""
        settings, guide, node = self._settings, self._guide, self.setup.gate.node
        every = [RELEASE, settings.dir, settings.select, settings.format, settings.encoding, settings.sheet]
        every += [node.schema, node.collections, node.body.kind, guide.fields, guide.knows("key")]  # type: ignore[list-item]
        return {False: fingerprint(every), True: fingerprint([every, guide.for_tables])}

    def _reading(self, file: Listed) -> Reading | TextError:
        if file.fault:
            return file.fault
        rules = self._reading_rules[bool(self._settings.format) or _kind(file.name) in ("table", "workbook", "text")]
        kept = self._readings.of(file.name)
        if kept and file.version and (kept.rules, kept.version) == (rules, file.version):
            return kept
        try:
            if file.size > SIZE_LIMIT and not may_be_large(file.name, self._settings.format):
                raise TextError(TOO_LARGE)
            with self.opened(file) as opened:
                content = digest_of(opened)
                is_same = kept and (kept.rules, kept.content) == (rules, content)
                lines = kept.lines if kept and is_same else self._readings.written(self._offered(file.name, opened))
        except TextError as error:
            return error
        return self._readings.keep(file.name, Reading(rules, file.version, content, lines))

    def _offered(self, name: str, opened: IO[bytes]) -> Iterator[Offered]:
        try:
            for found in self._items(name, opened):
                yield from offers(found, name, name)
        except EvidenceError as error:
            yield Offered("", None, name, str(error).replace(" Nothing was stored.", ""), unread=True)

    def _items(self, name: str, opened: IO[bytes]) -> Iterator[Items]:
        guide = self._guide
        how = {key: getattr(self._settings, key) for key in ("select", "format", "encoding", "sheet")}
        for found in read_in_pieces(opened, name, guide, **how):
            if found.single and found.items and "." not in guide.key and not names_items(found.items[0], guide):
                found = replace(found, items=[found.items[0] | {guide.key: str(PurePosixPath(name).with_suffix(""))}])
            yield found


def _kind(name: str) -> str | None:
    _, dot, ending = name.rpartition(".")
    return FORMATS.get(ending.lower()) if dot else None
