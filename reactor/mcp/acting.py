"""The tools that spend tokens or approve. An agent gets them only where they are allowed."""

from collections.abc import Callable
from typing import Annotated, Any

from reactor.app.runtime import Runtime, running
from reactor.app.startup import Options
from reactor.core.jsonvalue import Object, encode
from reactor.core.records import Verdict
from reactor.engine.calls import Call, Report
from reactor.mcp.reading import Key, Name, Snapshot
from reactor.memory.memory import Memory
from reactor.project.handover import here_or_served, trigger_path, verdict_post
from reactor.project.project import Project
from reactor.queries.approvals import decided, outcome, outcome_in, verdict_of

_Approval = Annotated[str, "Its id, from `approvals`."]
_Note = Annotated[str, "Why. It is kept in the ledger."]
_AGENT = "agent"


class Acting:
    """With no `runtime`, a call runs the project for as long as it takes, or goes to the `serve` that runs it."""

    def __init__(self, project: Project, memory: Memory, runtime: Runtime | None) -> None:
        self._project, self._memory, self._runtime = project, memory, runtime

    async def ingest(
        self,
        node: Name,
        evidence: Annotated[list[dict[str, Any]] | dict[str, Any], "One item or a list of items."],
        snapshot: Snapshot = False,
    ) -> Object:
        """Gives a gateway evidence, and returns once all that it woke has rendered. This may spend tokens: `what_if`
        estimates how many."""
        return await self._do(
            lambda runtime, call: runtime.ingest(call, node, evidence, _AGENT, snapshot),
            trigger_path(node),
            encode(evidence),
            {"snapshot": str(snapshot), "format": "json"},
        )

    async def trigger(
        self, node: Name, key: Key = None, force: Annotated[bool, "Render though nothing moved."] = False
    ) -> Object:
        """Looks at a node again, which retries one that failed. This may spend tokens."""
        return await self._do(
            lambda runtime, call: runtime.trigger(call, node, key, force),
            trigger_path(node),
            b"",
            {"force": str(force)} | ({"key": key} if key else {}),
        )

    async def extract_memory(self, transcript: Annotated[str, "A conversation, or notes."]) -> Object:
        """Has the project's model find the reasoning in a transcript, and stores it in the memory. This spends
        tokens."""
        return await self._memory.extract(transcript)

    async def approve(
        self, id: _Approval, note: _Note = "", choice: Annotated[str, "One of its options, if it has several."] = ""
    ) -> Object:
        """Lets a render that waits for a person go on. The ledger records that an agent approved it. Use it only where
        the user has told you to approve."""
        return await self._decide(verdict_of(id, True, _AGENT, note, choice))

    async def reject(self, id: _Approval, note: _Note = "") -> Object:
        """Says no to a render that waits for a person. The ledger records that an agent rejected it."""
        return await self._decide(verdict_of(id, False, _AGENT, note))

    async def _decide(self, verdict: Verdict) -> Object:
        return await self._do(
            lambda runtime, call: runtime.decide(call, verdict),
            *verdict_post(verdict),
            {},
            lambda report: decided(verdict, report),
        )

    async def _do(
        self,
        start: Callable[[Runtime, Call], object],
        path: str,
        body: bytes,
        query: dict[str, str],
        shaped: Callable[[Report], Object] = outcome,
    ) -> Object:
        call = Call()
        if self._runtime:
            start(self._runtime, call)
            return shaped(await call.settled())

        async def here() -> Object:
            async with running(self._project.reloaded(), Options("an agent's tool")) as runtime:
                start(runtime, call)
                return shaped(await runtime.resume(call).settled())

        done = await here_or_served(self._project, here, path, body, query)
        return outcome_in(done, "verdict")
