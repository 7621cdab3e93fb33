"""A command's call: run by an engine of its own, or handed to the `serve` that has the state directory."""

import asyncio
import io
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import IO

from reactor.app import corrections
from reactor.app.runtime import Runtime, running
from reactor.app.startup import Options
from reactor.cli.command import Shared
from reactor.cli.diagnostics import Progress, show_diagnostics
from reactor.cli.output import badge, emit, say, say_sources, spent, table
from reactor.core.errors import EvidenceError
from reactor.core.files import TextError, read_bytes
from reactor.core.jsonvalue import Object, encode
from reactor.core.plan import Plan
from reactor.core.records import Verdict
from reactor.dataflow.gate import Gate
from reactor.engine.calls import Call
from reactor.ledger.lock import holder_of
from reactor.project.handover import here_or_served, node_path, trigger_path, verdict_post
from reactor.project.project import Project
from reactor.queries.approvals import decided, held_removals, outcome, outcome_in
from reactor.queries.status import source_states
from reactor.queries.truths import lacking, locate
from reactor.sources.evidence import LARGE, SIZE_LIMIT, read_evidence
from reactor.sources.guide import Guide
from reactor.sources.items import Items
from reactor.sources.loads import Load, append
from reactor.sources.offers import delivery_for
from reactor.sources.pace import Pace
from reactor.sources.spool import scratch_file

_SHOWN = 30


@dataclass(frozen=True, slots=True)
class Request:
    """Evidence stays as bytes until a plan is at hand, since the contract guides its reading.

    If it is large, it stays in its file.
    """

    node: str
    data: bytes | IO[bytes] | None
    name: str
    select: str | None = None
    format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    snapshot: bool = False
    key: str | None = None
    force: bool = False

    def read(self, plan: Plan, state: Path, pace: Pace) -> Items | Load | None:
        node, _ = locate(plan, self.node, self.key)
        if self.data is None:
            return None
        how = {"select": self.select, "format": self.format, "encoding": self.encoding, "sheet": self.sheet}
        if not isinstance(self.data, bytes):
            return Load(self.data, self.name, Guide(node, plan), how, self.snapshot, state, pace)
        found = read_evidence(self.data, self.name, Guide(node, plan), partial=True, **how)
        delivery_for(Gate(node), found, self.snapshot)
        return found

    @property
    def query(self) -> dict[str, str]:
        names = ("name", "select", "format", "encoding", "sheet", "snapshot", "key", "force")
        large = {} if isinstance(self.data, bytes | None) else {"large": "true"}
        return {name: str(value) for name in names if (value := getattr(self, name))} | large


def load(file: str) -> tuple[bytes, str]:
    """A file's bytes, and its name."""
    if file == "-":
        data = sys.stdin.buffer.read(SIZE_LIMIT + 1)
        if len(data) > SIZE_LIMIT:
            raise EvidenceError(f"The input is larger than the limit of {SIZE_LIMIT >> 20} MiB. Split it.")
        return data, _name_of(file)
    try:
        return read_bytes(Path(file), SIZE_LIMIT), _name_of(file)
    except TextError as error:
        raise EvidenceError(f"{file}: {error}") from None


@contextmanager
def opened(file: str, state: Path) -> Iterator[tuple[bytes | IO[bytes], str]]:
    """As `load`, but a large file is only opened. What comes through a pipe is copied, so that it can be read twice."""
    with ExitStack() as stack:
        try:
            found: IO[bytes] = sys.stdin.buffer if file == "-" else stack.enter_context(Path(file).open("rb"))
            if file == "-" or not Path(file).is_file():
                pipe, found = found, stack.enter_context(scratch_file(state))
                while chunk := pipe.read(1 << 20):
                    append(found, chunk)
            is_large = found.seek(0, io.SEEK_END) > LARGE
            found.seek(0)
            data = found if is_large else found.read()
        except OSError as error:
            cause = f"cannot read it: {error.strerror}. Check the path and its permissions."
            raise EvidenceError(f"{file}: {cause}") from None
        yield data, _name_of(file)


def _name_of(file: str) -> str:
    return "standard input" if file == "-" else Path(file).name.encode(errors="replace").decode()


class Caller:
    def __init__(self, shared: Shared, project: Project) -> None:
        self._shared, self._project, self._progress = shared, project, Progress(shared.json)

    def run(self, concurrency: int | None) -> bool:
        async def run() -> Object:
            options = Options(
                "reactor run", concurrency=concurrency, polls=True, progress=self._progress, dear_edits="take"
            )
            async with running(self._project, options) as runtime:
                for source in runtime.sources:
                    source.connector.pace = Pace(self._progress)
                done = await self._settle(runtime, await runtime.poll(runtime.sources, resume=True))
                faults = [
                    {"source": s.name, "node": s.node.name, "error": f} for s in runtime.sources for f in s.faults
                ]
                sources = list(source_states(runtime.ledger.read, self._project, runtime.plan))
                polled = {"sourceErrors": faults, "sources": sources, "held": held_removals(runtime.ledger.read)}
                return done | {"ok": done["ok"] and not faults} | polled

        return self._report({"status": "ran"} | asyncio.run(run()))

    def send(self, request: Request, status: str) -> bool:
        done = asyncio.run(self._send(request))
        if status != "triggered":
            done.pop("data", None)
        return self._report({"status": status} | done)

    def decide(self, verdict: Verdict) -> bool:
        done = asyncio.run(here_or_served(self._project, partial(self._decide_here, verdict), *verdict_post(verdict)))
        return self._report({"status": "approved" if verdict.approved else "rejected"} | done)

    def correct(self, request: corrections.Request) -> bool:
        given, path = request.given, node_path(request.node, "correct")
        members = {"by": request.by, "note": request.note, "undo": request.undo, "key": request.key}
        if isinstance(given, corrections.TableFile):
            how = members | {name: value for name, value in asdict(given).items() if name != "data"}
            body, query = given.data, {name: str(value) for name, value in how.items() if value}
        else:
            body, query = encode(members | {"values": given}), {}
        done = asyncio.run(here_or_served(self._project, partial(self._correct_here, request), path, body, query))
        if done["passedOver"] and not self._shared.json:
            names = ", ".join(f"`{name}`" for name in done["passedOver"])
            say(badge("note"), f": passed over {names}. Computed fields follow the others.", err=True)
        return self._report({"status": "withdrawn" if request.undo else "corrected"} | done)

    async def _correct_here(self, request: corrections.Request) -> Object:
        options = Options("a reactor command", progress=self._progress, check=request.read, dear_edits="ask")
        async with running(self._project, options) as runtime:
            call, answer = runtime.correct(request)
            await call.stored()  # a correction that is refused sets nothing else off
            await self._settle(runtime, runtime.resume(Call()))
            return answer(await call.settled())

    async def _decide_here(self, verdict: Verdict) -> Object:
        options = Options("a reactor command", progress=self._progress, dear_edits="ask")
        async with running(self._project, options) as runtime:
            call, behind = Call(), Call()
            runtime.decide(call, verdict)
            # Apart from the verdict, so that an approval which is void is asked again before this ends.
            await self._settle(runtime, runtime.resume(behind))
            return decided(verdict, await call.settled())

    async def _send(self, request: Request) -> Object:
        if isinstance(request.data, bytes) and not request.data.strip() and holder_of(self._project.state):
            read_evidence(request.data, request.name, Guide())  # over HTTP, no body would mean no evidence
        here, path = partial(self._send_here, request), trigger_path(request.node)
        return outcome_in(await here_or_served(self._project, here, path, request.data or b"", request.query), "data")

    async def _send_here(self, request: Request) -> Object:
        read: list[Items | Load | None] = []

        def check(plan: Plan) -> None:
            read.append(request.read(plan, self._project.state, Pace(self._progress)))

        async with running(
            self._project, Options("a reactor command", progress=self._progress, check=check)
        ) as runtime:
            call, found = Call(), read[-1]
            if isinstance(found, Load):
                runtime.engine.ask(call, found.store, "cli")
            elif found:
                runtime.send(call, [runtime.checked(request.node, found, request.snapshot)], "cli")
            if not found or request.force:
                runtime.trigger(call, request.node, request.key, request.force)
            sent = {"data": found.as_sent} if isinstance(found, Items) else {}
            return await self._settle(runtime, runtime.resume(call)) | sent

    async def _settle(self, runtime: Runtime, call: Call) -> Object:
        if not self._shared.json:
            show_diagnostics(runtime.diagnostics, self._project.folder)
        settled = asyncio.ensure_future(call.settled())
        # After Ctrl-C nobody is left to hear that the call was abandoned.
        settled.add_done_callback(lambda task: task.cancelled() or task.exception())
        folding, rendering, most = Pace(self._progress), Pace(), 0
        while not (await asyncio.wait([settled], timeout=2))[0]:
            most = max(most, waiting := runtime.engine.world.inbox.count())
            if waiting > 1 and not runtime.engine.rendering:  # a load, whose parts take far longer than a render
                folding("folding the evidence", most - waiting, most)
                continue
            names = [str(unit) for unit in runtime.engine.rendering]
            now = f": rendering {', '.join(names[:3])}{', …' if names[3:] else ''}" if names else ""
            now = f": waiting for {runtime.lock.holder.waiting}" if runtime.lock.holder.waiting else now
            done, in_hand = call.report.receipts, runtime.engine.backlog
            self._progress(f"{done:,} done, {in_hand:,} in hand{rendering.time_left(done, done + in_hand)}{now}")
        return outcome(settled.result())

    def _report(self, done: Object) -> bool:
        if self._shared.json:
            emit(done)
            return bool(done["ok"])
        dispositions = done["dispositions"]
        shown, tally = dispositions, Counter((d["disposition"], d["node"].partition("[")[0]) for d in dispositions)
        tally.update({(d["disposition"], d["node"]): d["count"] for d in done.get("unlisted", ())})
        if len(dispositions) > _SHOWN:
            shown = [d for d in dispositions if d["disposition"] in ("failed", "suspended")][:_SHOWN]
            table(
                [badge(status), node, f"× {number:,}" if number > 1 else ""] for (status, node), number in tally.items()
            )
        table([badge(d["disposition"]), d["node"], (d.get("reason", ""), "dim")] for d in shown)
        for found in done["partial"][:_SHOWN]:
            say(badge("partial"), f": `{found['node']}` {lacking(found)}.")
        say_sources(done.get("sources", ()), err=True)
        for asked in done.get("held", ()):
            say(badge("suspended"), f": {asked['question']} Answer with `reactor approve {asked['id']}`, or `reject`.")
        totals = Counter(status for status, _ in tally.elements())
        summary = ", ".join(f"{number:,} {status}" for status, number in totals.items())
        say(f"{summary}; {spent(done['cost'])}." if summary else "Nothing to do.")
        return bool(done["ok"])
