"""A project's way to its Temporal server and blob store."""

import asyncio
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object
from reactor.ledger.reader import Reader
from reactor.project.project import Project

if TYPE_CHECKING:
    from reactor.executors.blobs import Blobs
    from reactor.executors.connection import Server
    from reactor.executors.dispatch import Dispatcher


def reach(project: Project) -> tuple["Server", "Blobs"]:
    """Connects to nothing. Raises `ContractError` if the settings are wrong."""
    settings = project.config.executor
    try:
        settings.require_installed()
        from reactor.executors.blobs import Blobs
        from reactor.executors.connection import Server

        place = settings.blobs or str(project.state / "blobs")
        url = place if "://" in place else str((project.root / os.path.expanduser(place)).resolve())  # noqa: PTH111
        return Server(settings, project.root, project.environment), Blobs(url, project.environment)
    except ReactorError as error:
        raise project.config_file.error(("executor",), str(error)) from None


def dispatcher(project: Project, ledger: Reader, tell: Callable[[str], None]) -> "Dispatcher":
    server, blobs = reach(project)
    from reactor.executors.dispatch import Dispatcher

    return Dispatcher(server, blobs, project.offline, lambda: next(ledger.records()).hash, tell)


async def examine_executor(project: Project, live: bool) -> Object:
    """For `reactor doctor`. Only if `live` does it ask the server, which knows of the workers."""
    settings = project.config.executor
    found = {"type": settings.type, "address": settings.address, "taskQueue": settings.task_queue}
    try:
        server, _ = reach(project)
    except ReactorError as error:
        return found | {"ok": False, "problem": str(error)}
    if not live:
        return found | {"ok": True}
    from reactor.executors.connection import PATIENCE, TROUBLES

    try:
        workers = await asyncio.wait_for(server.workers(), PATIENCE)
    except TROUBLES as error:
        return found | {"ok": False, "problem": f"cannot use {server.trouble(error)}"}
    none = {} if workers else {"problem": f"no worker is on `{settings.task_queue}`. `reactor worker` starts one"}
    return found | {"ok": bool(workers), "workers": workers} | none
