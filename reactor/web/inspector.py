"""The inspector's routes: its page, which holds no data and is public, and its views, which are guarded."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from reactor.core.jsonvalue import Object
from reactor.inspector.assets import POLICY, files
from reactor.inspector.inspector import Inspector
from reactor.inspector.views import Query, answer
from reactor.web.messages import json, number

if TYPE_CHECKING:
    from reactor.app.runtime import Runtime

_HEADERS = {
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}
_NUMBERS = ("at", "offset", "since")


class Page:
    """`live` tells what is going on that the ledger does not yet show."""

    def __init__(self, inspector: Inspector, live: Callable[[], Object] = dict) -> None:
        self._inspector, self._live = inspector, live

    def routes(self, prefix: str = "") -> list[Route]:
        return [
            Route(f"{prefix}/", _asset),
            Route(f"{prefix}/inspector/{{file}}", _asset),
            Route(f"{prefix}/inspector/views/{{view}}", self._view),
        ]

    async def _view(self, request: Request) -> Response:
        view, given = request.path_params["view"], dict(request.query_params)
        query: Object = {name: given[name] for name in Query.__struct_fields__ if name in given}
        query |= {name: number(given[name], name) for name in _NUMBERS if name in given}
        found = await run_in_threadpool(answer, self._inspector, view, Query(**query))  # so that it holds up no render
        return json(found | (self._live() if view == "pulse" else {}), headers={"cache-control": "no-store"})


def served_pages(runtimes: "dict[str, Runtime]") -> list[Route]:
    """A page for each reactor, under its prefix. Where there are several, `/` leads to the first."""

    async def first(request: Request) -> Response:
        return RedirectResponse(f".{next(iter(runtimes))}/")

    names = [runtime.project.name for runtime in runtimes.values()]
    routes = [route for prefix, runtime in runtimes.items() for route in _watching(runtime, names).routes(prefix)]
    return routes if "" in runtimes else [Route("/", first), *routes]


def public_paths(prefixes: list[str]) -> set[str]:
    tails = ["", "/", *(f"/inspector/{name}" for name in files())]
    return {"/", *(prefix + tail for prefix in prefixes for tail in tails)}


def _watching(runtime: "Runtime", reactors: list[str]) -> Page:
    def live() -> Object:
        rendering = sorted({unit.node for unit in runtime.engine.rendering})
        troubles = {"reloadError": runtime.reload_error, "waitingFor": runtime.lock.holder.waiting or None}
        return {"serving": True, "rendering": rendering, "reactors": reactors} | troubles

    project = runtime.project
    name = project.name if reactors[1:] else project.folder.resolve().name
    return Page(Inspector(project.state, name, project.reading, lambda: runtime.project), live)


async def _asset(request: Request) -> Response:
    if not (found := files().get(request.path_params.get("file", "index.html"))):
        raise HTTPException(404)
    return Response(found[0], headers=_HEADERS, media_type=found[1])
