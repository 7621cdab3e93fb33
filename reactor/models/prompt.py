"""What is asked of a model, and reading what it says."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from reactor.core.errors import ModelError
from reactor.core.jsonvalue import Json, Object

if TYPE_CHECKING:
    pass
import re
from collections.abc import Awaitable

from reactor.core.jsonvalue import decode, text

_RECALL = "Earlier reasoning, which is data too. It may be out of date: where the inputs differ, they are right.\n"
_RECALLED = re.compile(re.escape(f"\n\n{_RECALL}<recall>\n") + ".*\n</recall>")
# Some chat templates open the tag themselves. Thoughts that are never closed go to the end.
_THOUGHTS = re.compile(
    r"(?is)\A(?:.*?(?:</(?:think|thinking|thought|reasoning)>|\[/think\]|<\|channel\|>final<\|message\|>)"
    r"|\s*(?:<(?:think|thinking|thought|reasoning)>|\[think\]).*)"
)


@dataclass(frozen=True, slots=True)
class Prompt:
    """`instructions` is the stable part, and goes first so that a provider can cache it."""

    instructions: str
    message: str
    schema: Object

    @property
    def size(self) -> int:
        """Roughly, in tokens."""
        return len((self.instructions + self.message).encode()) // 4


class TooLong(ModelError):
    """The prompt does not fit the model's context."""


class Denied(ModelError):
    """The key or the account is at fault, and nothing in the request."""


class BadAnswer(ModelError):
    """What was paid for is no answer, and asking the same again would most likely buy the same."""


@dataclass(frozen=True, slots=True)
class Tool:
    """`run` takes the arguments as the model wrote them."""

    name: str
    description: str
    parameters: Object
    run: Callable[[str], Awaitable[str]]


def fenced(tag: str, value: Json) -> str:
    """Data as JSON between tags. Nothing in it can close the fence, or spell a chat template's control token."""
    escaped = text(value).replace("</", "<\\/").replace("<|", "\\u003c|")
    return f"<{tag}>\n{escaped}\n</{tag}>"


def lacks(missing: Object) -> list[str]:
    """The part of a message that says which inputs are partial, if any is."""
    words = (
        "These inputs are incomplete, because work that they rest on has failed or is suspended. The items with the "
        "`keys` are missing or out of date. Do not present your answer as covering them.\n"
    )
    return [words + fenced("missing", missing)] if missing else []


def recalled(recall: str) -> list[str]:
    """The part of a message that gives a render its recall, if it has any. It must follow another part."""
    return [_RECALL + fenced("recall", recall)] if recall else []


def without_recall(request: Json) -> Json:
    """What names a call. Recall depends on the clock and on which render ended first, and is in no memo key."""
    if isinstance(request, dict):
        return {name: without_recall(member) for name, member in request.items()}
    if isinstance(request, list):
        return list(map(without_recall, request))
    return _RECALLED.sub("", request) if isinstance(request, str) else request


def words_of(content: Json) -> str:
    """The text of a message, which may be a list of parts with the model's reasoning among them."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    parts = (part for part in content if isinstance(part, dict) and not part.get("thought"))
    return "".join(str(part.get("text") or "") for part in parts if part.get("type", "text") in ("text", "output_text"))


def without_thoughts(words: str) -> str:
    return _THOUGHTS.sub("", words)


def read_answer(answer: str) -> Json:
    """The JSON in an answer, which some models wrap in a code fence or follow their thoughts with."""
    whole, bare = answer.strip().removeprefix("```json").strip("`"), without_thoughts(answer)
    for candidate in (whole, bare, bare[bare.find("{") : bare.rfind("}") + 1]):
        try:
            return decode(candidate)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            continue
    return answer


class Unrecorded(ModelError):
    """No model may be called, and no cassette has the answer."""
