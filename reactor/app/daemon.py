"""What goes on by itself while a project is served: polls, watched folders, prunes, and taking up edits."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import aclosing, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from watchfiles import awatch

from reactor.app.runtime import Runtime
from reactor.contract.forms import seconds
from reactor.core.clock import read_instant
from reactor.core.errors import ReactorError, StateError
from reactor.core.secrets import scrub
from reactor.project.writing import log
from reactor.reflex.discovery import REFLEX_SUFFIXES
from reactor.sources.source import Source

_PROJECT_FILES = (*REFLEX_SUFFIXES, ".prose.md", ".py", "reactor.yml", "reactor.yaml", "reactor.lock", ".env")
_NOT_OURS = {".git", ".venv", "node_modules", "__pycache__"}


async def attend(runtime: Runtime, poll_every: float, reloaded: Callable[[Runtime], None]) -> None:
    """Runs until it is cancelled, or until the ledger cannot be written."""
    project = runtime.project
    folders = sorted({project.folder.resolve(), project.root.resolve(), project.base.resolve()})

    def is_ours(path: Path) -> bool:
        inside = min((path.relative_to(f).parts for f in folders if path.is_relative_to(f)), key=len, default=())
        wanted = path.name.lower().endswith(_PROJECT_FILES) or not path.suffix  # a folder, moved in or out
        wanted = wanted or inside[:1] == ("skills",) or path in runtime.workflow_files
        wanted = wanted or (path.suffix == ".json" and bool(runtime.reload_error))  # the workflow that was missing
        return wanted and not path.is_relative_to(project.state) and not _NOT_OURS.intersection(inside)

    async def poll_each_plan() -> None:
        while True:
            polls = (_keep_polling(runtime, source, poll_every) for source in runtime.sources)
            await _until_one_ends(runtime.took_up_edit.wait(), _keep_pruning(runtime), *polls)
            runtime.took_up_edit.clear()
            reloaded(runtime)

    async with aclosing(_changes(folders, is_ours)) as edits:
        await _until_one_ends(_keep_reloading(runtime, edits), poll_each_plan())


async def _until_one_ends(*work: Coroutine[Any, Any, object]) -> None:
    tasks = list(map(asyncio.create_task, work))
    try:
        for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _keep_reloading(runtime: Runtime, edits: AsyncIterator[None]) -> None:
    async for _ in edits:
        try:
            await runtime.reload()
        except StateError:
            raise
        except Exception as error:
            # Whatever an edit does to the compiler, the last good plan must go on running.
            runtime.reload_error = scrub(str(error) if isinstance(error, ReactorError) else repr(error))
            log.warning("The edit is not taken up, and the last good plan goes on:\n%s", runtime.reload_error)
        else:
            runtime.reload_error = None


async def _keep_pruning(runtime: Runtime) -> None:
    """The ledger says when it was last pruned, so a restart neither hastens the next nor puts it off."""
    clock, schedule = runtime.options.clock, runtime.project.config.prune
    if schedule is None:
        return await asyncio.Future()
    pruned = next(runtime.ledger.read.entries("prune", node="", key="", newest_first=True, limit=1), None)
    last = read_instant(pruned.entry.as_of) if pruned else None
    while True:
        if last:
            await clock.sleep_until(last + timedelta(seconds=min(seconds(schedule.every), 3e9)))
        try:
            await runtime.prune(seconds(schedule.older_than))
        except ReactorError as error:
            log.warning("The prune failed, and is tried again in %s: %s", schedule.every, error)
        last = clock.now()


async def _keep_polling(runtime: Runtime, source: Source, default: float) -> None:
    clock, touched = runtime.options.clock, asyncio.Event()
    told: list[str] = []

    async def watch(folder: Path) -> None:
        with suppress(OSError):  # not there yet: the polls will find it
            async for _ in _changes([folder], lambda path: not path.is_relative_to(runtime.project.state)):
                touched.set()

    async def ring() -> None:
        await clock.sleep_until(source.next_poll(clock.now(), default))
        touched.set()

    watched = source.connector.watched
    helpers = [asyncio.create_task(watch(watched.resolve()))] if watched else []
    try:
        while True:
            touched.clear()
            await (await runtime.poll([source])).stored()
            if source.faults != told:
                told = source.faults
                log.warning("Source `%s`: %s", source.name, "\n".join(told) or "it works again.")
            helpers.append(asyncio.create_task(ring()))
            await touched.wait()
            helpers.pop().cancel()
    finally:
        for helper in helpers:
            helper.cancel()
        await asyncio.gather(*helpers, return_exceptions=True)


async def _changes(folders: list[Path], wanted: Callable[[Path], bool]) -> AsyncGenerator[None, None]:
    """Yields after each burst of changes, and once as soon as it watches, for those made just before."""
    for polling in (None, True):
        watching = False
        try:
            async for changes in awatch(
                *folders,
                watch_filter=lambda _, path: wanted(Path(path)),
                rust_timeout=1000,
                yield_on_timeout=True,
                force_polling=polling,
                ignore_permission_denied=True,
            ):
                if changes or not watching:
                    yield
                watching = True
        except (OSError, RuntimeError):
            if polling:  # otherwise the system is out of watches, and looking at times will do
                raise
