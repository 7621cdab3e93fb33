"""The routes by which a person acts: on an approval, or on an undelivered message."""

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from reactor.app.runtime import Runtime
from reactor.engine.calls import Call
from reactor.queries.approvals import decided, pending, verdict_of
from reactor.queries.outbox import outbox
from reactor.targets.courier import Action, resolve
from reactor.web.messages import flag, named, read_json

_WAIT = 30.0


class _Answer(msgspec.Struct, forbid_unknown_fields=True):
    by: str | None = None
    note: str = ""
    reason: str = ""
    choice: str | None = None


class Actions:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def waiting(self, request: Request) -> Response:
        """What waits for a person."""
        with self._runtime.project.reading() as ledger:
            return named(self._runtime, {"approvals": pending(ledger)})

    async def approve(self, request: Request) -> Response:
        """Lets a waiting render go on. The body may give `by`, `note` and `choice`. Answers once settled."""
        return await self._decide(request, True)

    async def reject(self, request: Request) -> Response:
        """Says no to a waiting render. The body may give `by` and `note`. Answers once settled."""
        return await self._decide(request, False)

    async def _decide(self, request: Request, approved: bool) -> Response:
        wait, call = flag(request, "wait", True), Call()
        answer = await read_json(request, _Answer, "`by`, `note` or `choice`")
        note = answer.note or answer.reason
        verdict = verdict_of(request.path_params["id"], approved, answer.by or "http", note, answer.choice or "")
        self._runtime.decide(call, verdict)
        if wait:
            return named(self._runtime, decided(verdict, await call.settled()))
        await call.stored()
        return named(self._runtime, {"stored": True}, 202)

    async def undelivered(self, request: Request) -> Response:
        """The messages that are not delivered."""
        with self._runtime.project.reading() as ledger:
            return named(self._runtime, outbox(ledger))

    async def retry(self, request: Request) -> Response:
        """Tries each `id` again, or all undelivered messages. Answers once they are tried, or after 30 s."""
        return await self._resolve("retry", request)

    async def drop(self, request: Request) -> Response:
        """Gives up on each `id`, or with `all` on every undelivered message."""
        if flag(request, "all") == ("id" in request.query_params):
            raise HTTPException(400, "Give `id` for each message to drop, or `all=true`.")
        return await self._resolve("drop", request)

    async def _resolve(self, action: Action, request: Request) -> Response:
        runtime, wait = self._runtime, _WAIT if flag(request, "wait", True) else 0
        ids = [one for given in request.query_params.getlist("id") for one in given.split(",")]
        return named(runtime, await resolve(action, ids, runtime.ledger, runtime.courier, wait))
