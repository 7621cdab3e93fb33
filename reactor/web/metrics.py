"""`GET /metrics`, for Prometheus. The counters come from the ledger, so a restart resets none."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from reactor.app.runtime import Runtime
from reactor.core.clock import read_instant
from reactor.queries.outbox import outbox
from reactor.queries.truths import gaps_in

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Metrics(Collector):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def collect(self) -> Iterator[Metric]:
        runtime, labels = self._runtime, ["node", "cause", "status"]
        receipts = CounterMetricFamily("reactor_receipts", "Receipts.", labels=labels)
        calls = CounterMetricFamily("reactor_model_calls", "Model calls by renders.", labels=labels)
        tokens = CounterMetricFamily("reactor_tokens", "Tokens spent on renders.", labels=[*labels, "kind"])
        units = GaugeMetricFamily("reactor_units", "Nodes and instances, by last receipt.", labels=["node", "status"])
        sources = GaugeMetricFamily("reactor_source_up", "Whether the last poll worked.", labels=["node", "source"])
        with runtime.project.reading() as ledger:
            for node, cause, status, count, cost in ledger.totals():
                receipts.add_metric([node, cause, status], count)
                calls.add_metric([node, cause, status], cost.calls)
                tokens.add_metric([node, cause, status, "fresh"], cost.fresh)
                tokens.add_metric([node, cause, status, "reused"], cost.reused)
            for node, status, count in ledger.standing():
                units.add_metric([node, status], count)
            gaps = gaps_in(ledger, runtime.plan)
            held = outbox(ledger, limit=1)
            since = read_instant(held["messages"][0]["queued"]) if held["messages"] else None
        messages = GaugeMetricFamily("reactor_outbox_messages", "Messages in the outbox.", labels=["state"])
        for state in ("pending", "failed", "delivered"):
            messages.add_metric([state], held[state])
        for source in runtime.sources:
            sources.add_metric([source.node.name, source.name], int(not source.faults))
        partial = GaugeMetricFamily(
            "reactor_partial", "Failed or suspended units that a node rests on.", labels=["node"]
        )
        for each in runtime.plan.nodes:
            partial.add_metric([each.name], gaps.missing(each.name).get("missingCount", 0))
        yield from (receipts, calls, tokens, units, partial, sources, messages)
        age = (runtime.options.clock.now() - since).total_seconds() if since else 0
        yield GaugeMetricFamily("reactor_outbox_oldest_seconds", "The age of the oldest undelivered message.", age)
        yield GaugeMetricFamily("reactor_queue_depth", "Units woken or rendering.", runtime.engine.backlog)
        yield GaugeMetricFamily("reactor_edit_broken", "Whether the last edit failed.", int(bool(runtime.reload_error)))


def metrics(runtime: Runtime) -> bytes:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_Metrics(runtime))
    return generate_latest(registry)
