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
from reactor.inspector.question import Question
from reactor.inspector.table import Chosen
from reactor.inspector.views import answer
from reactor.ledger.sheet import Wanted
from reactor.web.messages import flag, json, number
from reactor.web.tables import table_download

if TYPE_CHECKING:
    from reactor.app.runtime import Runtime

_HEADERS = {
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}
_TEXTS, _NUMBERS = ("node", "key", "facet", "item", "kind", "ref"), ("at", "offset", "since")
_MOST_WORDS = 50


class Page:
    """`live` tells what is going on that the ledger does not yet show."""

    def __init__(self, inspector: Inspector, live: Callable[[], Object] = dict) -> None:
        self._inspector, self._live = inspector, live

    def routes(self, prefix: str = "") -> list[Route]:
        return [
            Route(f"{prefix}/", _asset),
            Route(f"{prefix}/inspector/{{file}}", _asset),
            Route(f"{prefix}/inspector/views/{{view}}", self._view),
            Route(f"{prefix}/inspector/table/{{ending}}", self._download),
        ]

    async def _view(self, request: Request) -> Response:
        view = request.path_params["view"]
        found = await run_in_threadpool(answer, self._inspector, view, _question(request))  # to hold up no render
        return json(found | (self._live() if view == "pulse" else {}), headers={"cache-control": "no-store"})

    async def _download(self, request: Request) -> Response:
        inspector, question, ending = self._inspector, _question(request), request.path_params["ending"]
        return await table_download(inspector.reading, lambda read: Chosen(inspector.sheets, read, question), ending)


def _question(request: Request) -> Question:
    """A table's filters are named as in the page's address: `is.FIELD` for a choice, and `has.FIELD` for the rest."""
    given = request.query_params
    members: Object = {name: given[name] for name in _TEXTS if name in given}
    members |= {name: number(given[name], name) for name in _NUMBERS if name in given}
    among = {name.removeprefix("is."): given.getlist(name) for name in given if name.startswith("is.")}
    having = {name.removeprefix("has."): given[name] for name in given if name.startswith("has.")}
    wanted = Wanted(given.get("find", ""), among, having, tuple(given.getlist("state")), given.get("sort", ""))
    if len(" ".join([wanted.search, *having.values()]).split()) > _MOST_WORDS:
        raise HTTPException(400, f"A search has at most {_MOST_WORDS} words. Leave some out.")
    return Question(**members, whole=flag(request, "whole"), held=given.getlist("held"), wanted=wanted)


def served_pages(runtimes: "dict[str, Runtime]") -> list[Route]:
    """A page for each reactor, under its prefix. Where there are several, `/` leads to the first."""
    from reactor.web.inspector_actions import page_actions  # brings in the engine, which `devtools` does without

    async def first(request: Request) -> Response:
        return RedirectResponse(f".{next(iter(runtimes))}/")

    names = [runtime.project.name for runtime in runtimes.values()]
    routes = [] if "" in runtimes else [Route("/", first)]
    for prefix, runtime in runtimes.items():
        routes += [*_watching(runtime, names).routes(prefix), *page_actions(runtime, prefix)]
    return routes


def public_paths(prefixes: list[str]) -> set[str]:
    tails = ["", "/", *(f"/inspector/{name}" for name in files())]
    return {"/", *(prefix + tail for prefix in prefixes for tail in tails)}


def _watching(runtime: "Runtime", reactors: list[str]) -> Page:
    def live() -> Object:
        rendering = sorted({unit.node for unit in runtime.engine.rendering})
        troubles = {"reloadError": runtime.reload_error, "waitingFor": runtime.lock.holder.waiting or None}
        moving_on = [f"{s.node.name}/{s.name}" for s in runtime.sources if not (s.is_snapshot or s.connector.is_local)]
        return {"serving": True, "rendering": rendering, "reactors": reactors, "movingOn": moving_on} | troubles

    project = runtime.project
    name = project.name if reactors[1:] else project.folder.resolve().name
    return Page(Inspector(project.state, name, project.reading, lambda: runtime.project), live)


async def _asset(request: Request) -> Response:
    if not (found := files().get(request.path_params.get("file", "index.html"))):
        raise HTTPException(404)
    return Response(found[0], headers=_HEADERS, media_type=found[1])
