"""The `sql` target: a table in a database is kept equal to a node."""

import asyncio
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

import msgspec

from reactor.core.addresses import VARIABLE
from reactor.core.errors import NotFoundError
from reactor.core.jsonvalue import fingerprint
from reactor.core.secrets import expand
from reactor.ledger.outbox import Message, Queued
from reactor.project.config import Notify
from reactor.project.project import Project
from reactor.queries.tables import facet_of
from reactor.targets.target import Fault, Mirror, Rule, Wrong

if TYPE_CHECKING:
    from reactor.targets.sql_table import SqlTable

_NAME = re.compile(r"(?:[\w-]+\.)?[\w -]+")
_LONGEST_NAME = 63  # bytes. PostgreSQL would cut a longer one short
_SCHEME = re.compile(r"(?:postgres(?:ql)?|sqlite)(?:\+\w+)?://")
_FORM = "Write it as `postgresql://user:password@host/database` or `sqlite:///file.db`"
_SILENCE = 60.0  # seconds


class _Wanted(msgspec.Struct, frozen=True):
    """The `nth` of the entries that name this table. The address is not stored, so no password is."""

    table: str
    nth: int


class Sql(Mirror):
    kind = "table"

    def __init__(self) -> None:
        self._tables: dict[_Wanted, SqlTable] = {}
        self._nth = 0

    def check(self, rule: Rule, earlier: list[Rule], project: Project, writing: bool) -> None:
        written, node = rule.written, self.node_of(rule, "sql")
        if written.file:
            raise Wrong("file", "a published file can only be written to a `path`.")
        if not (VARIABLE.match(written.sql) or _SCHEME.match(written.sql)):
            raise Wrong("sql", f"Reactor keeps tables in PostgreSQL and SQLite. {_FORM}, or as `${{NAME}}`.")
        if not written.table:
            raise Wrong("sql", f"say which table to make, as in `table: {node.name}`.")
        if not _NAME.fullmatch(written.table) or len(written.table.rpartition(".")[2].encode()) > _LONGEST_NAME:
            raise Wrong("table", f"write `name` or `schema.name`, in up to {_LONGEST_NAME} letters, digits and `_`.")
        alike = [other.written for other in earlier if other.written.table.lower() == written.table.lower()]
        if any(other.sql == written.sql for other in alike):
            raise Wrong("table", "an entry above writes to it too. Give each its own.")
        self._nth = sum(other.table == written.table for other in alike)
        try:
            facet_of(node, rule.facet)
        except NotFoundError as error:
            raise Wrong("node", str(error)) from None

    def shows_state(self, rule: Rule) -> bool:
        return True

    def message(self, rule: Rule, key: str | None) -> Message:
        """One stands for all that has changed, however long the database is away."""
        wanted = msgspec.structs.asdict(_Wanted(rule.written.table, self._nth))
        target = f"table {rule.written.table}" + f" ({self._nth + 1})" * (self._nth > 0)
        return Message(fingerprint(wanted)[:32], rule.origin, target, wanted, kind=self.kind)

    async def send(self, message: Queued, project: Project) -> None:
        from reactor.targets.sql_table import SqlTable  # slow

        wanted = msgspec.json.decode(message.body, type=_Wanted)
        # What is known of a table is kept only from one success to the next.
        table = self._tables.pop(wanted, None)
        entries = [entry for entry in project.notify if entry.table == wanted.table][wanted.nth :]
        if not entries:  # it is no longer to be kept
            return
        if table is None or table.project is not project:
            table = SqlTable(project, entries[0], _address(entries[0], project))
        try:
            await _while_heard(table.catch_up, lambda: table.statements)
        except BaseException:
            table.abandoned = True
            raise
        self._tables[wanted] = table


def _address(entry: Notify, project: Project) -> str:
    for name in VARIABLE.findall(entry.sql):
        if name not in project.environment:
            raise Fault(f"{name} is not set. Export it, or put it in `.env`", quick=False)
    if not _SCHEME.match(address := expand(entry.sql, project.environment).strip()):
        raise Fault(f"with its variables filled in, it is no address of PostgreSQL or SQLite. {_FORM}", quick=False)
    return address


async def _while_heard(work: Callable[[], None], progress: Callable[[], int]) -> None:
    """A driver waits for ever on a server that hangs, so it gets a thread that the process need not wait for."""
    outcome: Future[None] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            work()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    before, done = progress(), asyncio.wrap_future(outcome)
    threading.Thread(target=run, daemon=True).start()
    try:
        while not (await asyncio.wait([done], timeout=_SILENCE))[0]:
            if before == (before := progress()):
                raise Fault(f"the database has not answered for {_SILENCE:.0f} s", quick=False)
        done.result()
    finally:
        done.cancel()
