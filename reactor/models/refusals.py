"""What an endpoint's refusal means: why, for how long, and whether the request would do in other words."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from reactor.core.clock import retry_after
from reactor.core.errors import ModelError
from reactor.core.jsonvalue import Json, Object, text
from reactor.core.render import ANSWER_ROOM
from reactor.models.prompt import Denied, TooLong
from reactor.models.settings import LOCAL, Endpoint

Rewording: TypeAlias = Callable[[Object], Object]

_TRANSIENT = {408, 409, 425, 429}
_OLD_CAP, _NEW_CAP, _LOWEST_CAP = "max_tokens", "max_completion_tokens", 256
_ABOUT_SCHEMA = re.compile(
    r"(?i)response[_ ]?(?:format|schema)|json[_ ]?(?:schema|mode)|structured output|output_(?:format|config)|grammar"
)
_ABOUT_LENGTH = re.compile(
    r"(?i)context[_ ](?:length|size|window|limit)|max(?:imum)?[_ ](?:prompt|model|input|sequence)[_ ](?:len|tokens)"
    r"|(?:prompt|input|request|messages?)\b[^.]{0,40} too (?:long|large)|too many (?:input |prompt )?tokens"
    r"|(?:input|prompt)[_ ](?:length|tokens?)[^.]* (?:exceed|should be)|token limit|reduce the length"
)
_ABOUT_CAP = re.compile(r"(?i)max_?(?:completion_?|output_?|new_?)?tokens|in the (?:completion|output)|output tokens")
_OVER_THE_RATE = re.compile(r"(?i)too large.*tokens per min")
_UNKNOWN = re.compile(r"(?i)unsupported|not supported|unrecognized|unknown|not permitted|extra_forbidden")
_DELAY = re.compile(r'(?i)(?:"retryDelay":"|(?:retry|try again) (?:in|after) )((?:[\d.]+ ?(?:ms|[hms]))+)')
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class SchemaRefused(ModelError):
    """The endpoint does not take this `response_format`."""


@dataclass(frozen=True, slots=True)
class Refusal:
    """`words` is the endpoint's message, and `whole` all of its error, with codes and details."""

    status: int
    words: str
    whole: str

    @classmethod
    def read(cls, status: int, answer: Json) -> "Refusal":
        answer = answer[0] if isinstance(answer, list) and answer else answer  # Google wraps errors in a list
        error = answer.get("error", answer) if isinstance(answer, dict) else answer
        words = error.get("message", error) if isinstance(error, dict) else error
        if status == 200:
            # OpenRouter reports an upstream fault inside a 200.
            code = str(error.get("code") if isinstance(error, dict) else "")
            status = int(code) if code.isdecimal() and len(code) == 3 else 502
        return cls(status, " ".join((words if isinstance(words, str) else text(words)).split()), text(error)[:4000])

    def error(self, place: str, endpoint: Endpoint) -> ModelError:
        said, status = f"{place} answered {self.status}: {self.words[:400].rstrip('.')}.", self.status
        if status == 413 or (status in (400, 422, 500) and _ABOUT_LENGTH.search(self.whole)):
            setting = "Raise `model.context`" if endpoint.provider == LOCAL else "Use a model with a larger context"
            return TooLong(f"{said} {setting}, or have the node read less.")
        if status in (400, 404, 422, 501) and _ABOUT_SCHEMA.search(self.whole):
            return SchemaRefused(said)
        if status == 402 or "insufficient_quota" in self.whole:
            return Denied(f"{said} Add credit to the account.")
        if status in (401, 403):
            return Denied(f"{said} Check {endpoint.key_variable or '`model.api_key_env`'}.")
        if status in (400, 404):
            return ModelError(f"{said} Check the `model` block of reactor.yml.")
        return ModelError(said, transient=status in _TRANSIENT or status >= 500)

    def pause(self, headers: Mapping[str, str]) -> float:
        """The seconds that it asks every call to wait. A rate limit that names none gets one."""
        stated = retry_after(headers.get("retry-after", ""))
        for delay in _DELAY.findall(self.whole):
            parts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[hms])", delay.lower())
            stated = max(stated, sum(float(amount) * _SECONDS[unit] for amount, unit in parts))
        return min(stated, 86400) or float(self.status == 429)

    def rewording(self, request: Object) -> Rewording | None:
        """What this model needs done to every such request, if the refusal says."""
        # Some providers count the cap against the tokens for a minute, whether or not it is used.
        if self.status in (413, 429) and "token" in self.words.lower() and _uncapped(request) != request:
            return _uncapped
        if self.status not in (400, 422):
            return None
        if request.get("tools") and "reasoning_effort" in self.words and "tools" in self.words.lower():
            return _without_reasoning
        if _UNKNOWN.search(self.whole):
            for name, other in ((_OLD_CAP, _NEW_CAP), (_NEW_CAP, _OLD_CAP)):
                if name in request and name in self.whole:
                    return _RENAMINGS[other]
        is_too_high = _ABOUT_CAP.search(self.words) or _ABOUT_LENGTH.search(self.whole)
        return _uncapped if is_too_high and _uncapped(request) != request else None

    def with_lower_cap(self, request: Object) -> Object | None:
        """For a model that cannot write so much, or has no room for it beside this prompt or within a minute."""
        is_over_the_rate = self.status in (413, 429) and _OVER_THE_RATE.search(self.words)
        if is_over_the_rate or (self.status in (400, 402, 422) and _ABOUT_CAP.search(self.words)):
            for name in (_OLD_CAP, _NEW_CAP):
                if isinstance(cap := request.get(name), int) and cap > _LOWEST_CAP:
                    stated = (int(number) for number in re.findall(r"\d{3,7}", self.words.replace(",", "")))
                    return request | {name: max(cap // 2, _LOWEST_CAP, *(n for n in stated if n < 0.9 * cap))}
        return None


def _without_reasoning(request: Object) -> Object:
    return request | {"reasoning_effort": "none"} if request.get("tools") else request


def _uncapped(request: Object) -> Object:
    """Without a cap that is as high as models write, and so holds nothing back."""
    return {key: value for key, value in request.items() if key not in (_OLD_CAP, _NEW_CAP) or value != ANSWER_ROOM}


def _cap_named(name: str) -> Rewording:
    return lambda request: {name if key in (_OLD_CAP, _NEW_CAP) else key: value for key, value in request.items()}


_RENAMINGS = {name: _cap_named(name) for name in (_OLD_CAP, _NEW_CAP)}
