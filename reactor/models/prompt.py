"""What is asked of a model, and reading what it says."""

import re
from dataclasses import dataclass

import msgspec

from reactor.core.jsonvalue import Json, Object, decode, text


@dataclass(frozen=True, slots=True)
class Prompt:
    """`instructions` is the stable part, and goes first so that a provider can cache it."""

    instructions: str
    message: str
    schema: Object
    max_tokens: int | None = None

    @property
    def size(self) -> int:
        """Roughly, in tokens."""
        return len((self.instructions + self.message).encode()) // 4


def fenced(tag: str, value: Json) -> str:
    """Data as JSON between tags. Nothing in it can close the fence, or spell a chat template's control token."""
    escaped = text(value).replace("</", "<\\/").replace("<|", "\\u003c|")
    return f"<{tag}>\n{escaped}\n</{tag}>"


def read_answer(answer: str) -> Json:
    """The JSON in an answer, which some models wrap in a code fence or follow their thoughts with."""
    bare = re.sub(r"\A\s*<think>.*?</think>", "", answer, flags=re.DOTALL)
    for candidate in (bare, bare[bare.find("{") : bare.rfind("}") + 1]):
        try:
            return decode(candidate)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            continue
    return answer
