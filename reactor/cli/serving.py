"""What `reactor serve` prints: lines for people, or with `--json` one object a line on standard error."""

import asyncio
import logging
import sys
from contextlib import suppress
from functools import partial

from reactor.app.runtime import Runtime
from reactor.app.startup import Options
from reactor.cli.command import Shared
from reactor.cli.diagnostics import Progress, show_diagnostics
from reactor.cli.ledger import receipt_row
from reactor.cli.output import count, emit, say, table
from reactor.core.clock import Clock, stamp
from reactor.core.jsonvalue import Object, text
from reactor.core.records import Receipt
from reactor.project.project import Project
from reactor.project.writing import SERVE, log
from reactor.queries.receipts import describe
from reactor.web.service import Service, serve


def serve_project(
    shared: Shared, project: Project, host: str, port: int, every: float, concurrency: int | None
) -> None:
    options = Options(SERVE, concurrency=concurrency, stays=True, polls=True, progress=Progress(shared.json))
    if shared.json:
        log.handlers = [_JsonWarnings()]
    ready, reloaded = (_ready_json, _plan_json) if shared.json else (_ready, _reloaded)
    settled = (lambda: None) if shared.json else _settled
    asyncio.run(serve(project, options, Service(host, port, every, ready, reloaded, settled)))


def _ready(url: str, runtimes: dict[str, Runtime]) -> None:
    for address, runtime in runtimes.items():
        show_diagnostics(runtime.diagnostics, runtime.project.folder)
        nodes = runtime.plan.nodes
        say(f"Serving {count(len(nodes), 'node')} at ", (address, "bold"), ". Ctrl-C stops.")
        say(("  watch ", "dim"), f"{address}/ in a browser")
        for node in nodes[-1:]:
            say(("  read  ", "dim"), f"curl {address}/nodes/{node.name}/truth")
        for node in [node for node in nodes if node.gateway][:1]:
            say(("  send  ", "dim"), f"curl {address}/trigger/{node.name} --data @evidence.json")
        runtime.engine.listeners.append(partial(_receipt, f"{runtime.project.name}/" if len(runtimes) > 1 else ""))


def _settled() -> None:
    with suppress(OSError):
        say("Caught up, and waiting for changes.")


def _reloaded(runtime: Runtime) -> None:
    show_diagnostics(runtime.diagnostics, runtime.project.folder)
    say(f"Took up the edit: {count(len(runtime.plan.nodes), 'node')}, plan {runtime.plan.hash[:12]}.")


def _receipt(prefix: str, receipt: Receipt) -> None:
    _, (when, _), status, node, *rest = receipt_row(describe(receipt, ""))
    with suppress(OSError):  # whoever read the log is gone, and the truths still matter
        table([[(when[11:], "dim"), status, prefix + node, *rest]], widths=(8, 9, 24, 8, 6), right=(4,))


def _ready_json(url: str, runtimes: dict[str, Runtime]) -> None:
    reactors = [{"name": r.project.name, "url": own, "stateDir": str(r.project.state)} for own, r in runtimes.items()]
    emit({"status": "serving", "url": url, "reactors": reactors}, indent=0)
    for runtime in runtimes.values():
        _plan_json(runtime)
        runtime.engine.listeners.append(partial(_receipt_json, runtime.project.name))


def _plan_json(runtime: Runtime) -> None:
    _line(
        "info", "plan", {"reactor": runtime.project.name, "plan": runtime.plan.hash, "diagnostics": runtime.diagnostics}
    )


def _receipt_json(name: str, receipt: Receipt) -> None:
    full, level = describe(receipt, ""), "info" if receipt.status in ("rendered", "skipped") else "warning"
    shown = {key: full[key] for key in ("seq", "node", "status", "wake_source", "reason") if key in full}
    _line(level, "receipt", shown | {"reactor": name, "moved": sorted(receipt.moved), "tokens": full["cost"]["tokens"]})


def _line(level: str, event: str, fields: Object) -> None:
    with suppress(OSError, UnicodeError):
        print(
            text({"time": stamp(Clock().now()), "level": level, "event": event} | fields), file=sys.stderr, flush=True
        )


class _JsonWarnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _line(record.levelname.lower(), "message", {"message": record.getMessage()})
