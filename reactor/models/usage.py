"""Counting a call's tokens: the most that its prompt can come to, and what it came to."""

import math
import re
from typing import NamedTuple

from reactor.core.jsonvalue import Json, Object, encode
from reactor.core.records import UNMETERED, Cost

# Tokenizers join more than this: a syllable of ASCII letters, JSON's marks around a quote, and any other byte alone.
_TOKEN = re.compile(rb'(?s) ?[A-Za-z]?[aeiou]{1,2}[a-z]{0,2}| ?[A-Za-z]|"[:,]"?|[{\[]"|.')
_FRAME = 8  # tokens that a chat template puts around a message
_PADDING = " padding"  # at least one token
_SMALLEST_CUT = 250  # half of a context of 512, less the few tokens that Ollama keeps from the start


class Usage(NamedTuple):
    read: int
    cached: int
    written: int


def most_tokens(request: Object) -> int:
    """A provider's count cannot be had beforehand, so this errs high: by about two thirds for English."""
    said = (_FRAME + sum(map(_most, message.values())) for message in request["messages"])
    form = (request.get("response_format") or {}).get("json_schema", {}).get("schema")
    return sum(said) + _most(request.get("tools")) + _most(form)


def usage_of(answer: Object) -> Usage | None:
    usage = answer.get("usage")
    # No prompt is empty, so a count of nothing is no count.
    if not (read := _count(usage, "prompt_tokens")):
        return None
    # Gemini has its reasoning in the total alone.
    written = max(_count(usage, "completion_tokens"), _count(usage, "total_tokens") - read)
    return Usage(read, min(read, _count(answer["usage"].get("prompt_tokens_details"), "cached_tokens")), written)


def cost_of(provider: str, request: Object, answer: Object | None) -> Cost:
    """With no `answer`, of a request that was sent and may have been billed."""
    if usage := answer and usage_of(answer):
        return Cost(provider, request["model"], 1, usage.read - usage.cached + usage.written, usage.cached)
    estimate = most_tokens(request) + _most(answer and answer.get("choices"))
    return Cost(provider, request["model"], int(bool(answer)), fresh=max(estimate - UNMETERED, 0), unmetered=1)


def is_plainly_cut(size: int, usage: Usage) -> bool:
    """Whether the count stops at a power of two, as context sizes do, and is far too low for `size` bytes."""
    return usage.read >= 500 and abs(usage.read - 2 ** round(math.log2(usage.read))) <= 8 and size > 8 * usage.read


def may_be_cut(provider: str, answer: Object, usage: Usage) -> bool:
    """Ollama cuts a prompt to fit its context without a word."""
    return (provider == "ollama" or answer.get("system_fingerprint") == "fp_ollama") and usage.read >= _SMALLEST_CUT


def padded(request: Object, usage: Usage) -> Object:
    """`request` made longer by its answer's length. Unless the count grows by as much, the two did not fit.

    Ollama drops whole messages first, from the oldest that is not the system's. So that is the one to pad.
    """
    messages = list(request["messages"])
    oldest = next(n for n, message in enumerate(messages) if message["role"] != "system")
    messages[oldest] = messages[oldest] | {"content": messages[oldest]["content"] + _PADDING * _answer_length(usage)}
    return request | {"messages": messages}


def had_room(usage: Usage, with_padding: Usage) -> bool:
    return with_padding.read >= usage.read + _answer_length(usage)


def _most(value: Json) -> int:
    data = b"" if not value else value.encode() if isinstance(value, str) else encode(value)
    return max(_TOKEN.subn(b"", data)[1], len(data) // 3)


def _count(holder: Json, name: str) -> int:
    value = holder.get(name) if isinstance(holder, dict) else None
    return value if isinstance(value, int) and 0 <= value < 2**40 else 0


def _answer_length(usage: Usage) -> int:
    return max(usage.written, 1)
