"""The routes that read. They go to the ledger and not to the engine, so they see only what is durable."""

import asyncio
from collections.abc import AsyncIterator

from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import Response

from reactor.app.runtime import Runtime
from reactor.core.errors import UsageError
from reactor.core.jsonvalue import Object, text
from reactor.core.records import Receipt
from reactor.ledger.history import History
from reactor.ledger.reader import Reader
from reactor.queries import status
from reactor.queries.origins import models_by_node
from reactor.queries.receipts import described, rollup
from reactor.queries.tables import Table, table_of
from reactor.queries.truths import gaps_in, locate, named_file, published, truth
from reactor.reflex.history import firings
from reactor.web.listening import TRUSTED
from reactor.web.messages import download, json, named, number
from reactor.web.tables import table_download

PAGE = 1000


def health_of(runtime: Runtime, request: Request) -> Object:
    """A wait for a person is no ill health. Keys are evidence, so only a trusted caller is told what is missing."""
    failing, world = [source.name for source in runtime.sources if source.faults], runtime.engine.world
    stopped = {unit.node for unit, _ in world.gaps.behind() if not world.head(unit).waits_for_person}
    with runtime.project.reading() as ledger:
        partial = gaps_in(ledger, runtime.plan).partial()
    return {
        "ok": not failing and not runtime.reload_error and not stopped,
        "failingNodes": sorted(stopped),
        "partial": [{"node": node} | (partial[node] if request.scope[TRUSTED] else {}) for node in partial],
        "failingSources": failing,
        "brokenEdit": bool(runtime.reload_error),
    }


class Reads:
    def __init__(self, runtime: Runtime, reactors: int, closing: asyncio.Event) -> None:
        self._runtime, self._reactors, self._closing = runtime, reactors, closing
        self._reading = runtime.project.reading

    async def health(self, request: Request) -> Response:
        """Whether every node and source works, and the last edit was taken up."""
        return named(self._runtime, health_of(self._runtime, request) | {"reactors": self._reactors})

    async def status(self, request: Request) -> Response:
        """Where each node and source stands."""
        runtime = self._runtime
        with self._reading() as ledger:
            found = status.status(ledger, runtime.project)
        live: Object = {
            "queueDepth": runtime.engine.backlog,
            "rendering": [str(unit) for unit in runtime.engine.rendering],
        }
        live["waitingFor"] = runtime.lock.holder.waiting or None
        stored = {"plan": found["compile"]["plan"], "cost": found["run"], "states": found["nodes"]}
        faults = {"failures": found["failures"], "sources": found["sources"], "reloadError": runtime.reload_error}
        return named(runtime, {"nodes": len(runtime.plan.nodes)} | live | stored | faults | {"outbox": found["outbox"]})

    async def cost(self, request: Request) -> Response:
        """Tokens, by node and by cause."""
        with self._reading() as ledger:
            return named(self._runtime, rollup(ledger) | {"models": models_by_node(ledger)})

    async def topology(self, request: Request) -> Response:
        """The nodes and edges."""
        plan = self._runtime.plan
        return named(self._runtime, status.topology(plan) | {"nodes": [node.name for node in plan.nodes]})

    async def receipts(self, request: Request) -> Response:
        """A page of receipts, oldest first. Pass `next` back as `after`."""
        name, key, query = None, None, request.query_params
        if "node" in query:
            node, key = locate(self._runtime.plan, query["node"], None)
            name = node.name
        after, limit = number(query.get("after", "0"), "after"), _limit(request)
        with self._reading() as ledger:
            found = described(History(ledger).receipts(name, key, after=after, limit=limit + 1))
        following = found[limit - 1]["seq"] if found[limit:] else None
        return named(self._runtime, {"receipts": found[:limit], "next": following})

    async def firings(self, request: Request) -> Response:
        """A page of the reflexes' firings, oldest first. Pass `next` back as `after`."""
        after, limit = number(request.query_params.get("after", "0"), "after"), _limit(request)
        with self._reading() as ledger:
            found = firings(ledger, request.query_params.get("reflex"), after=after, limit=limit + 1)
        following = found[limit - 1]["seq"] if found[limit:] else None
        return named(self._runtime, {"firings": found[:limit], "next": following})

    async def node(self, request: Request) -> Response:
        """A node's plan entry and last receipt."""
        node, key = locate(self._runtime.plan, request.path_params["node"], request.query_params.get("key"))
        with self._reading() as ledger:
            return named(self._runtime, status.inspection(ledger, node, key))

    async def truth(self, request: Request) -> Response:
        """The bare truth. With `limit`, a page of a keyed node's instances, after the key in `after`.

        With `format`, which is `csv`, `tsv`, `jsonl` or `xlsx`, the whole of it or of `node.facet` as a table.
        """
        query = request.query_params
        if "format" in query:
            return await self._table(request)
        node, key = locate(self._runtime.plan, request.path_params["node"], query.get("key"))
        with self._reading() as ledger:
            if node.keyed and key is None and "at" not in query and ("limit" in query or "after" in query):
                keys = ledger.page(node.name, query.get("after", ""), _limit(request))
                response = json({k: truth(ledger, node, k) for k in keys})
            else:
                response = json(truth(ledger, node, key, ledger.find(query["at"]).seq if "at" in query else None))
            if "at" not in query and gaps_in(ledger, self._runtime.plan).lacks(node.name, key if node.keyed else None):
                response.headers["reactor-state"] = "partial"
        return response

    async def _table(self, request: Request) -> Response:
        query, name = request.query_params, request.path_params["node"]
        if "limit" in query or "after" in query:
            raise UsageError("A table comes whole. Leave out `limit` and `after`, or `format`.")

        def table(ledger: Reader) -> Table:
            at = ledger.find(query["at"]).seq if "at" in query else None
            return table_of(ledger, self._runtime.plan, name, query.get("key"), at)

        return await table_download(self._reading, table, query["format"])

    async def files(self, request: Request) -> Response:
        """The files published with a truth, as name → hash. With `name`, that file as a download."""
        query = request.query_params
        node, key = locate(self._runtime.plan, request.path_params["node"], query.get("key"))
        with self._reading() as ledger:
            at = ledger.find(query["at"]).seq if "at" in query else None
            if "name" not in query:
                return named(self._runtime, {"files": published(ledger, node, key, at)})
            return download(query["name"], named_file(ledger, node, key, query["name"], at))

    async def events(self, request: Request) -> Response:
        """Receipts as server-sent events: new ones, or those after `after` or `Last-Event-ID`."""
        after = request.headers.get("last-event-id") or request.query_params.get("after")
        with self._reading() as ledger:
            closing = ledger.checkpoint()
        return EventSourceResponse(self._stream(number(after, "after") if after else closing.seq if closing else 0))

    async def _stream(self, after: int) -> AsyncIterator[Object]:
        """Each client reads the ledger at its own pace, so a slow one holds nothing in memory and misses nothing."""
        news, listeners = asyncio.Event(), self._runtime.engine.listeners

        def notify(receipt: Receipt) -> None:
            news.set()

        listeners.append(notify)
        closing = asyncio.create_task(self._closing.wait())
        closing.add_done_callback(lambda _: news.set())
        try:
            while not self._closing.is_set():
                news.clear()
                with self._reading() as ledger:
                    page = described(History(ledger).receipts(after=after, limit=PAGE))
                for receipt in page:
                    after = receipt["seq"]
                    yield {"id": str(after), "event": "receipt", "data": text(receipt)}
                if not page:
                    await news.wait()
        finally:
            listeners.remove(notify)
            closing.cancel()


def _limit(request: Request) -> int:
    return max(1, min(number(request.query_params.get("limit", str(PAGE)), "limit"), PAGE))
