"""Finding out that a server cut a prompt to fit its context, which Ollama does without a word."""

import math

from reactor.core.jsonvalue import Object
from reactor.models.usage import Usage

_PADDING = " padding"  # at least one token
_SMALLEST_CUT = 250  # half of a context of 512, less the few tokens that Ollama keeps from the start


def is_plainly_cut(size: int, usage: Usage) -> bool:
    """Whether the count stops at a power of two, as context sizes do, and is far too low for `size` bytes."""
    return usage.read >= 500 and abs(usage.read - 2 ** round(math.log2(usage.read))) <= 8 and size > 8 * usage.read


def may_be_cut(provider: str, answer: Object, usage: Usage) -> bool:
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


def _answer_length(usage: Usage) -> int:
    return max(usage.written, 1)
