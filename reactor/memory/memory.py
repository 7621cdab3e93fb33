"""A project's reasoning memory, for the commands, the routes, the Python handle and agents.

See docs/reference/memory.md.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec

from reactor.core.clock import Clock, stamp
from reactor.core.errors import ReactorError, UsageError, suggest
from reactor.core.jsonvalue import Json, Object, encode, normal
from reactor.core.notes import Notes
from reactor.ledger.memory import Store
from reactor.memory import graph, queries
from reactor.memory.editor import session_of
from reactor.memory.notation import notation
from reactor.memory.recall import BUDGET, census, recall, search
from reactor.memory.requests import Changes, change_for, touches
from reactor.memory.trail import Filter, ledger_events
from reactor.project.project import Project

if TYPE_CHECKING:
    from reactor.ledger.writer import Writer

FORMATS = ("fs", "json", "graph")
FILE_LIMIT, TRANSCRIPT_LIMIT = 64 << 20, 1 << 20
_PATIENCE = 60.0

Write: TypeAlias = Callable[[Callable[["Writer"], object]], Awaitable[None]]


class Memory:
    """A node is named by its id, the start of its id, or its content.

    `write` is that of a running engine. Without one, a write takes the state directory's lock or goes to the `serve`
    that has it. Queries touch what they return while a session is open, and for an `agent` always.
    """

    def __init__(
        self,
        project: Project,
        write: Write | None = None,
        clock: Clock | None = None,
        by: str = "",
        agent: bool = False,
    ) -> None:
        self._project, self._engine, self._clock, self._agent = project, write, clock or Clock(), agent
        self._by = by or ("agent" if agent else "user")

    async def why(self, node: str, max_depth: int | None = None) -> Object:
        return await self._ask(lambda store: queries.why(store, node, max_depth))

    async def what_if(self, node: str, max_depth: int | None = None) -> Object:
        return await self._ask(lambda store: queries.what_if(store, node, max_depth))

    async def tensions(self, axis: str | None = None, group_by: str = "axis") -> Object:
        return await self._ask(lambda store: queries.tensions(store, axis, group_by))

    async def blocked(self, since: str | None = None) -> Object:
        return await self._ask(lambda store: queries.blocked(store, self._clock.now(), since))

    async def alternatives(self, question: str) -> Object:
        return await self._ask(lambda store: queries.alternatives(store, question))

    def search(self, query: str, type: str | None = None, limit: int = 20) -> Object:
        with self._reading() as store:
            return search(store, query, type, limit)

    def recall(self, max_tokens: int = BUDGET, strategy: str | None = None, query: str = "") -> Object:
        """`text`, its `tokens` and the ids of its `nodes`. A query alone means recall by relevance."""
        strategy = strategy or ("relevance" if query else "tier-priority")
        with self._reading() as store:
            return recall(store, self._clock.now(), max_tokens, strategy, query)

    def status(self) -> Object:
        with self._reading() as store:
            return census(store, self._clock.now()) | {"session": session_of(store)}

    def export(self, format: str = "fs", *, archive: bool = False) -> str:
        """As `.fs` notation, a memory file (`json`) or a bare `graph`."""
        if format not in FORMATS:
            raise UsageError(f"`{format}` is not a format. {suggest(format, FORMATS)}")
        with self._reading() as store:
            found = graph.stored(store, archive=archive)
        if format == "fs":
            return notation(found)
        file = found.as_memory() if format == "json" else found.as_ir()
        return msgspec.json.format(msgspec.json.encode(file)).decode() + "\n"

    def lint(self) -> list[Object]:
        from reactor.memory.lint import lint

        with self._reading() as store:
            return lint(graph.stored(store))

    def audit(self, **filters: Any) -> Object:
        """Takes `after`, `before`, `events`, `node_id`, `session_id`, `adapter` and `limit`."""
        with self._reading() as store:
            if len(named := store.matching(filters.get("node_id") or "")) == 1 and named[0].content:
                filters["node_id"] = named[0].id
            return Filter(**filters).search(ledger_events(store.ledger))

    def verify(self, head: str | None = None) -> Object:
        """The whole ledger's verdict, in the shape of FlowScript's. It must hold the `head` of an earlier check."""
        from reactor.audit.audit import audit

        found = audit(self._project.state, replay=False)
        verdict = {"valid": True, "totalEntries": found["entries"], "legacyEntries": 0, "head": found["head"]}
        error = None if found["ok"] or found.get("empty") else found["error"]
        if head and not error:
            with self._reading() as store:
                if not store.ledger.with_hashes([head]):
                    error = {"seq": found["entries"], "message": f"no entry has the hash {head}"}
        if error:
            verdict |= {"valid": False, "chainBreakAt": error["seq"], "chainBreakFile": found["ledger"]}
            verdict["reason"] = error["message"]
        return verdict | {"filesVerified": int(bool(found["entries"]) and bool(verdict["valid"]))}

    @asynccontextmanager
    async def notes(self) -> AsyncIterator[Notes]:
        """What is noted inside is stored on leaving: all of it, or none."""
        gathered: list[Object] = []
        yield Notes(gathered)
        await self.record(gathered)

    async def record(self, notes: Sequence[Object]) -> Object:
        """Stores notes in their JSON form. `results` has the node, relationship or state that each is about."""
        return await self._perform("notes", encode(normal({"notes": notes})))

    async def import_(self, content: str | bytes, name: str = "") -> Object:
        """`.fs` notation or FlowScript's JSON. With no `name` to tell them apart, how it starts does."""
        data = content.encode(errors="replace") if isinstance(content, str) else content
        return await self._perform("import", data, name)

    async def extract(self, transcript: str) -> Object:
        """Asks the project's model for the reasoning in a transcript, and stores it."""
        from reactor.ledger.spending import PROJECT, recorded
        from reactor.memory.extraction import Extraction
        from reactor.project.budgets import budget_of, tab_for

        if not transcript.strip() or len(transcript) > TRANSCRIPT_LIMIT:
            raise ReactorError(f"A transcript must have some text, and at most {TRANSCRIPT_LIMIT >> 20} MiB of it.")
        limits = budget_of(self._project).project
        with self._project.reading() as ledger:
            spent = recorded(ledger, stamp(self._clock.now())[:10])[PROJECT]
        models = self._project.models()
        extraction = Extraction(models, lambda: tab_for(self._project, models, limits.per_render, self._clock))
        try:
            notes = await extraction.read(
                normal(transcript), None if limits.per_day is None else limits.per_day - spent
            )
        except ReactorError:
            if extraction.cost.calls:
                await self._perform("notes", encode({"cost": extraction.cost}))
            raise
        finally:
            await models.close()
        cost = extraction.cost
        done = await self._perform("notes", encode({"notes": notes, "cost": cost}))
        return done | {"cost": {"calls": cost.calls, "fresh": cost.fresh, "reused": cost.reused}}

    async def start(self, max_tokens: int = BUDGET) -> Object:
        """Opens a session, and says where things stand."""
        summary = self.recall(max_tokens)["text"]
        session = await self._perform("start")
        standing = await self._ask(
            lambda store: {"blockers": queries.blocked(store, self._clock.now()), "tensions": queries.tensions(store)}
        )
        return self.status() | session | {"summary": summary} | standing

    async def wrap(self) -> Object:
        """Ends the session, and moves what is dormant to the archive."""
        return await self._perform("wrap")

    async def restore(self, *nodes: str) -> Object:
        return await self._perform("restore", encode(normal({"nodes": nodes})))

    async def _ask(self, query: Callable[[Store], Object]) -> Object:
        with self._reading() as store:
            answer = query(store)
            due = (self._agent or session_of(store)["open"]) and touches(store, list(_ids(answer)), self._clock.now())
        if due:
            # An answer is not held back for a state directory that is busy or cannot be written.
            with suppress(ReactorError):
                await self._perform("touch", encode({"nodes": list(due)}))
        return answer

    async def _perform(self, action: str, body: bytes = b"", name: str = "") -> Object:
        from reactor.project.handover import here_or_served

        change = change_for(action, body, name, self._clock)
        if self._engine:
            return await apply(change, self._engine, self._clock, self._by)
        alone = partial(self._alone, 0 if action == "touch" else _PATIENCE)
        here, query = partial(apply, change, alone, self._clock, self._by), {"by": self._by, "name": name}
        return await here_or_served(self._project, here, f"/memory/{action}", body, query)

    async def _alone(self, wait: float, change: Callable[["Writer"], object]) -> None:
        from reactor.project.writing import writing

        async with writing(self._project, "reactor memory", self._clock, wait) as (ledger, _):
            change(ledger)
            ledger.commit()

    @contextmanager
    def _reading(self) -> Iterator[Store]:
        with self._project.reading() as ledger:
            yield Store(ledger)


async def apply(change: Callable[[Changes], Object], write: Write, clock: Clock, by: str) -> Object:
    done: Object = {}
    await write(lambda ledger: done.update(change(Changes(ledger, clock.now(), by[:200]))))
    return done


def _ids(answer: Json) -> Iterator[str]:
    if isinstance(answer, dict) and isinstance(answer.get("id"), str):
        yield answer["id"]
    for member in answer.values() if isinstance(answer, dict) else answer if isinstance(answer, list) else ():
        yield from _ids(member)
