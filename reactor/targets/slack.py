"""The `slack` target: each notice is posted in words, as an incoming webhook takes them."""

import re
from collections.abc import Iterator

from reactor.core.jsonvalue import Json, Object, text
from reactor.core.records import Unit
from reactor.ledger.outbox import Message
from reactor.queries.truths import lacking
from reactor.targets.target import Rule
from reactor.targets.webhook import Webhook

_LONGEST, _LONGEST_VALUE, _MOST_LINES = 3000, 1000, 10
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_EVERYONE = re.compile(r"(?i)@(?=(?:channel|here|everyone|all)\b)")


class Slack(Webhook):
    def message(self, rule: Rule, notice: Object) -> Message:
        """Evidence must not ping a channel, dress up a link, or have Slack fetch one."""
        words = _cut("\n".join(_lines(notice["type"], notice["data"])), _LONGEST)
        # Slack pings only for `<!channel>`. Services that copy its format do so for the bare word.
        plain = _EVERYONE.sub("@\u200b", words).translate(_ENTITIES)
        body = {"text": plain, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        return super().message(rule, notice)._replace(body=body)


def _lines(kind: str, data: Object) -> Iterator[str]:
    unit = str(Unit(data["node"], data["key"] or ""))
    unit = unit if data["reactor"] == "default" else f"{data['reactor']}/{unit}"
    receipt = f"(receipt #{data['receipt']['seq']})"
    if asked := data.get("approval"):
        yield f"{unit} waits for approval {receipt}: {_shown(asked['question'])}"
        yield f"Answer with `reactor approve {asked['id']}` or `reactor reject {asked['id']}`."
        yield from _listed(asked["details"] or {})
    elif kind in ("node.partial", "node.complete"):
        yield (
            f"{unit} is partial {receipt}: it {lacking(data)}."
            if "missing" in data
            else f"{unit} is whole again {receipt}."
        )
    elif kind != "node.moved":
        yield f"{unit} {'failed' if kind == 'node.failed' else 'is suspended'} {receipt}: {data['reason']}"
    elif data["retired"]:
        yield f"{unit} is retired: its item is gone {receipt}."
    else:
        yield f"{unit} moved {receipt}."
        if "missing" in data:
            yield f"It is partial: it {lacking(data)}."
        changed: Object = {}
        for facet, keys in data["moved"].items():
            value = data["changes"].get(facet, "(too large to send)")
            if keys and isinstance(value, dict):
                changed |= {f"{facet}[{key}]": "(removed)" if item is None else item for key, item in value.items()}
            else:
                changed[facet] = value
        yield from _listed(changed)


def _listed(values: Object) -> Iterator[str]:
    yield from (f"{name}: {_shown(value)}" for name, value in list(values.items())[:_MOST_LINES])
    if len(values) > _MOST_LINES:
        yield "And more."


def _shown(value: Json) -> str:
    return _cut(value if isinstance(value, str) else text(value), _LONGEST_VALUE)


def _cut(words: str, limit: int) -> str:
    return words if len(words) <= limit else words[: limit - 1] + "…"
