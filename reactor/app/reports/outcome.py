"""What a call did, in the shape that `--json` and HTTP give."""

from reactor.app.reports.receipts import tokens
from reactor.core.jsonvalue import Object
from reactor.engine.calls import Report


def outcome(report: Report) -> Object:
    return {
        "ok": not report.failed,
        "dispositions": [
            {"node": d.node, "disposition": d.disposition} | ({"reason": d.reason} if d.reason else {})
            for d in report.dispositions
        ],
        "partial": [{"node": node} | missing for node, missing in report.missing.items()],
        "cost": tokens(report.cost),
        "receipts": report.receipts,
    }
