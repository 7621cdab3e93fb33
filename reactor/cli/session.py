"""Running the engine for one command, or handing the command to the `serve` that runs it."""

import asyncio
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from reactor.app.handover import TOKEN_VARIABLE, hand_over
from reactor.app.outcome import outcome
from reactor.app.project import Project
from reactor.app.receipts import describe
from reactor.app.runtime import SERVE, Options, Runtime, delivery_for, running
from reactor.app.truths import locate
from reactor.cli.command import Shared
from reactor.cli.ledger import receipt_row
from reactor.cli.output import Progress, badge, count, emit, say, show_diagnostics, spent, table
from reactor.core.errors import EvidenceError
from reactor.core.files import TextError, read_text
from reactor.core.jsonvalue import Json, Object
from reactor.core.plan import Plan
from reactor.core.records import Receipt
from reactor.engine.calls import Call
from reactor.ledger.lock import Busy, holder_of
from reactor.rules.gate import Gate
from reactor.sources.evidence import SIZE_LIMIT, read_evidence

_SHOWN = 30


@dataclass(frozen=True, slots=True)
class Request:
    node: str
    items: list[Json] | None
    snapshot: bool = False
    key: str | None = None
    force: bool = False

    def check(self, plan: Plan) -> None:
        node, _ = locate(plan, self.node, self.key)
        if self.items is not None:
            delivery_for(Gate(node), self.items, self.snapshot)


def load_evidence(file: str, select: str | None) -> list[Json]:
    if file == "-":
        data = sys.stdin.buffer.read(SIZE_LIMIT + 1)
        if len(data) > SIZE_LIMIT:
            raise EvidenceError(f"The input is larger than the limit of {SIZE_LIMIT >> 20} MiB. Split it.")
        return read_evidence(data, "standard input", select)
    try:
        return read_evidence(read_text(Path(file), SIZE_LIMIT), file, select)
    except TextError as error:
        raise EvidenceError(f"{file}:{error.line}: {error}") from None


class Session:
    def __init__(self, shared: Shared, project: Project) -> None:
        self._shared, self._project, self._progress = shared, project, Progress(shared)

    def run(self, concurrency: int | None) -> bool:
        async def run() -> Object:
            options = Options("reactor run", concurrency=concurrency, polls=True, progress=self._progress)
            async with running(self._project, options) as runtime:
                done = await self._settle(runtime, await runtime.poll(runtime.sources, resume=True))
                faults = [
                    {"source": s.name, "node": s.node.name, "error": f} for s in runtime.sources for f in s.faults
                ]
                return done | {"ok": done["ok"] and not faults, "sourceErrors": faults}

        return self._report({"status": "ran"} | asyncio.run(run()))

    def send(self, request: Request, heading: Object) -> bool:
        return self._report(heading | asyncio.run(self._send(request)))

    def serve(self, host: str, port: int, poll_every: float, concurrency: int | None) -> None:
        from reactor.web.service import serve

        options = Options(SERVE, concurrency=concurrency, polls=True, progress=self._progress)
        asyncio.run(serve(self._project, options, host, port, poll_every, self._announce))

    async def _send(self, request: Request) -> Object:
        holder = holder_of(self._project.state)
        if not (holder and holder.url):
            try:
                return await self._send_here(request)
            except Busy as busy:
                if not (holder := busy.holder).url:
                    raise
        query = {"snapshot": str(request.snapshot), "force": str(request.force)} | (
            {"key": request.key} if request.key else {}
        )
        token = self._project.environment.get(TOKEN_VARIABLE, "")
        return await hand_over(holder.url, token, request.node, request.items, query)

    async def _send_here(self, request: Request) -> Object:
        options = Options("a reactor command", progress=self._progress, check=request.check)
        async with running(self._project, options) as runtime:
            call = Call()
            if request.items is not None:
                runtime.ingest(call, request.node, request.items, request.snapshot, "cli")
            if request.items is None or request.force:
                runtime.trigger(call, request.node, request.key, request.force)
            return await self._settle(runtime, runtime.resume(call))

    async def _settle(self, runtime: Runtime, call: Call) -> Object:
        if not self._shared.json:
            show_diagnostics(runtime.diagnostics, self._project.folder)
        settled = asyncio.ensure_future(call.settled())
        while not (await asyncio.wait([settled], timeout=2))[0]:
            names = [str(unit) for unit in runtime.engine.rendering]
            now = f": rendering {', '.join(names[:3])}{', …' if names[3:] else ''}" if names else ""
            self._progress(f"{call.report.receipts:,} done, {runtime.engine.backlog:,} in hand{now}")
        return outcome(settled.result())

    def _report(self, done: Object) -> bool:
        if self._shared.json:
            emit(done)
            return bool(done["ok"])
        dispositions = done["dispositions"]
        shown = dispositions
        if len(dispositions) > _SHOWN:
            shown = [d for d in dispositions if d["disposition"] == "failed"][:_SHOWN]
            tally = Counter((d["disposition"], d["node"].partition("[")[0]) for d in dispositions)
            table(
                [badge(status), node, f"× {number:,}" if number > 1 else ""] for (status, node), number in tally.items()
            )
        table([badge(d["disposition"]), d["node"], (d.get("reason", ""), "dim")] for d in shown)
        for fault in done.get("sourceErrors", ()):
            say(badge("error"), f": source `{fault['source']}`: {fault['error']}", err=True)
        totals = Counter(d["disposition"] for d in dispositions)
        summary = ", ".join(f"{number:,} {status}" for status, number in totals.items())
        say(f"{summary}; {spent(done['cost'])}." if summary else "Nothing to do.")
        return bool(done["ok"])

    def _announce(self, runtime: Runtime, url: str) -> None:
        if self._shared.json:
            emit({"status": "serving", "url": url, "stateDir": str(self._project.state)}, indent=0)
            return
        show_diagnostics(runtime.diagnostics, self._project.folder)
        nodes = runtime.plan.nodes
        say(f"Serving {count(len(nodes), 'node')} at ", (url, "bold"), ". Ctrl-C stops.")
        for node in nodes[-1:]:
            say(("  read  ", "dim"), f"curl {url}/nodes/{node.name}/truth")
        for node in [node for node in nodes if node.gateway][:1]:
            say(("  send  ", "dim"), f"curl {url}/trigger/{node.name} --data @evidence.json")

        def log(receipt: Receipt) -> None:
            row = receipt_row(describe(receipt, ""))
            table([[(row[1][0][11:], "dim"), *row[2:]]], widths=(8, 8, 24, 8, 6), right=(4,))

        runtime.engine.listeners.append(log)
