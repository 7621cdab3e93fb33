"""The route that prunes the ledger of a running service."""

from typing import Annotated

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from reactor.app.runtime import Runtime
from reactor.contract.forms import seconds
from reactor.web.messages import Endpoint, named, read_json


class _Prune(msgspec.Struct, forbid_unknown_fields=True):
    older_than: str | Annotated[float, msgspec.Meta(gt=0)]


def prune_route(runtime: Runtime) -> Endpoint:
    async def prune(request: Request) -> Response:
        """Drops the evidence and earlier truths that are `older_than` an age, such as `90d`, or so many seconds."""
        age = (await read_json(request, _Prune, "`older_than`")).older_than
        return named(runtime, await runtime.prune(seconds(age) if isinstance(age, str) else age))

    return Endpoint("POST", "/prune", prune, {})
