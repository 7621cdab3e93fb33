"""The routes that answer a render which waits for a person."""

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from reactor.app.reports.approvals import decided, pending, verdict_of
from reactor.app.runtime import Runtime
from reactor.engine.calls import Call
from reactor.web.messages import flag, named, read_body


class _Answer(msgspec.Struct, forbid_unknown_fields=True):
    by: str | None = None
    note: str = ""
    reason: str = ""
    choice: str | None = None


class Approvals:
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
        try:
            answer = msgspec.json.decode((await read_body(request)).strip() or b"{}", type=_Answer)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise HTTPException(400, f"The body must be JSON with `by`, `note` or `choice`: {error}.") from None
        note = answer.note or answer.reason
        verdict = verdict_of(request.path_params["id"], approved, answer.by or "http", note, answer.choice or "")
        self._runtime.decide(call, verdict)
        if wait:
            return named(self._runtime, decided(verdict, await call.settled()))
        await call.stored()
        return named(self._runtime, {"stored": True}, 202)
