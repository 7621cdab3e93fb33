"""Keeping secrets out of all that is stored, logged or shown.

`scrub` is for words about what happened: errors, reasons and log lines. Evidence and truths never pass through it.
Every command loads this file, so what only scrubbing needs is imported where it is used.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from reactor.core.jsonvalue import Json

_ORDINARY = {"true", "false", "null", "none"}
_SHORTEST, _SHORTEST_ANYWHERE, _SHORTEST_ENCODED = 4, 6, 8
_WORD_ENDS, _TOKEN_GOES_ON = rb"(?![a-z])", rb"[\w+/=.-]*"
_HIDDEN = "…"
_NO_SECRETS = {"HOSTNAME", "USER", "LOGNAME", "LANG", "TERM", "TZ", "LS_COLORS"}

_SECRET_WORD = r"(?:key|token|secret|pass|password|passwd|passphrase|pwd|pat|credentials?|auth|cookie|sig|signature)"
_SECRET_NAME = re.compile(rf"(?i){_SECRET_WORD}(?:_|\d*$)")
_TOKEN_LIKE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{10,}|\S{18,}")
_START = re.compile(rb"[\w+=-]{16}(?=\S{8})")
_CREDENTIAL = re.compile(rf"(?i)(?:^(?:bearer|basic|token) +|^[^\s:=]*:|{_SECRET_WORD} *= *['\"]?)([^\s;&'\"]+)")
_URL = re.compile(r"(?s)[\w+.-]+://(?:(?P<user>[^/?#]*)@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?.*")
# In any address, whoever wrote it: its password, and a parameter whose name says that it is secret.
_IN_ANY_URL = re.compile(rf"(?i)(://[^\s/:@]*:)(?!\$\{{)[^\s/]+(?=@)|([?&][\w-]*{_SECRET_WORD}=)(?!\$\{{)[^\s&#'\"]+")

_known: set[tuple[str, str]] = set()  # of every project in this process, since they share its log


class _Form(NamedTuple):
    """One way to write a secret. Text that lacks the `clue` cannot hold it, which saves making its pattern."""

    data: bytes
    mark: bytes
    clue: bytes
    is_encoded: bool
    tail: bytes = b""  # a pattern for what follows


class Secrets:
    """Writes `${NAME}` for each value, also in the encodings that programs commonly print.

    `named` has more values, each after its name. One with no name is written `…`. Errors cut long values short, so
    such a token is known by its start too.
    """

    def __init__(self, values: Mapping[str, str], named: Iterable[tuple[str, str]] = ()) -> None:
        forms: set[_Form] = set()
        for name, value in (*values.items(), *named):
            if len(value := value.strip()) < _SHORTEST or value.lower() in _ORDINARY:
                continue
            mark = (f"${{{name}}}" if name else _HIDDEN).encode()
            tail = _WORD_ENDS if name not in values and len(value) < _SHORTEST_ANYWHERE else b""
            for form in (*map(_raw, _written(value)), mark):  # a mark stands for itself, so that it is scrubbed once
                clue = max(re.split(rb"[^A-Za-z0-9]", form), key=len)
                forms.add(_Form(form, mark, clue, is_encoded=False, tail=tail))
            forms.update(_Form(form, mark, form, is_encoded=True) for form in _encoded(_raw(value)))
            if name not in values and (start := _START.match(_raw(value))):
                forms.add(_Form(start[0], mark, start[0], is_encoded=False, tail=_TOKEN_GOES_ON))
        self._forms = sorted(forms, key=lambda form: (-len(form.data), form))
        self.longest = 3 * max((len(form.data) for form in forms), default=0)

    def data(self, data: bytes) -> bytes:
        unwrapped = data.replace(b"\n", b"")
        if not (forms := tuple(form for form in self._forms if form.clue in unwrapped)):
            return data
        return _pattern(forms).sub(lambda match: forms[(match.lastindex or 0) - 1].mark, data)

    def text(self, text: str) -> str:
        return self.data(_raw(text)).decode(errors="replace")

    def json(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self.text(name): self.json(member) for name, member in value.items()}
        if isinstance(value, list):
            return [self.json(element) for element in value]
        return self.text(value) if isinstance(value, str) else value


def scrub(message: str) -> str:
    """The message without any secret of the environment, or of a project that this process has opened."""
    message = _filter(frozenset(os.environ.items()), frozenset(_known)).text(message)
    return _IN_ANY_URL.sub(lambda match: (match[1] or match[2]) + _HIDDEN, message)


def conceal_variables(variables: Mapping[str, str]) -> None:
    """For variables that a project keeps in `.env`."""
    _known.update(_secrets_among(variables.items(), declared=True))


def conceal_used(variables: Mapping[str, str]) -> None:
    """For variables that a configuration uses. Each was kept out of the file for a reason, whatever it looks like."""
    for name, given in variables.items():
        if not _is_plain(name, value := given.strip()):
            # As in `Bearer token`, `user:password` and `host=db password=word`, where a library may quote one part.
            parts = _parts(value) if _URL.fullmatch(value) else _CREDENTIAL.findall(value)
            _known.update((name, part) for part in (value, *parts))


def conceal_address(written: str) -> None:
    """For an address as a project writes it, where a token may stand in the clear."""
    _known.update(("", part) for part in _parts(written) if "{" not in part)


def conceal_header(name: str, written: str) -> None:
    for word in written.split()[-1:]:  # after `Bearer`, if that is there
        if "{" not in word and (_SECRET_NAME.search(name) or name.lower() == "authorization" or _is_token(word)):
            _known.add(("", word))


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Each `${NAME}` of `variables` as its value. Any other stays as it is."""
    return re.sub(r"\$\{(\w+)\}", lambda match: variables.get(match[1], match[0]), text)


@lru_cache(maxsize=1)
def _filter(environment: frozenset[tuple[str, str]], known: frozenset[tuple[str, str]]) -> Secrets:
    return Secrets({}, {*known, *_secrets_among(environment, declared=False)})


def _secrets_among(variables: Iterable[tuple[str, str]], declared: bool) -> Iterator[tuple[str, str]]:
    """A short value may be an ordinary word."""
    for name, given in variables:
        if _is_plain(name, value := given.strip()):
            continue
        if _URL.fullmatch(value):
            parts = list(_parts(value))
            yield from ((name, part) for part in [value, *parts] if parts)
        elif _is_token(value) or (len(value) >= 6 and _SECRET_NAME.search(name)) or (len(value) >= 8 and declared):
            yield name, value


def _is_plain(name: str, value: str) -> bool:
    """Who and where the user is, and the place of a file, are no secret."""
    is_path = value.startswith(("/", "~/", "./")) and os.path.exists("/" + value.split("/")[1])  # noqa: PTH110
    return is_path or name in _NO_SECRETS


def _is_token(text: str) -> bool:
    return bool(_TOKEN_LIKE.fullmatch(text))


def _parts(url: str) -> Iterator[str]:
    """What may be the secret in an address. A library may quote a piece alone, but `customers` is no token."""
    if parts := _URL.fullmatch(url):
        user, host, path, query = (parts[name] or "" for name in ("user", "host", "path", "query"))
        pairs = [pair.rpartition("=") for pair in query.split("&")]
        stated = [user.rpartition(":")[2], *(value for name, _, value in pairs if _SECRET_NAME.search(name))]
        found = list(filter(_is_token, [*path.split("/"), *(value for *_, value in pairs)]))
        found += [f"{path}?{query}"] if query else []
        found += [path if path.strip("/").count("/") else host + path] if path.strip("/") else []
        for some, shortest in ((stated, _SHORTEST if ":" in user else _SHORTEST_ANYWHERE), (found, _SHORTEST_ANYWHERE)):
            yield from (form for part in some for form in {part, unquote(part)} if len(form) >= shortest)


def _written(value: str) -> Iterator[str]:
    import json

    yield from (value, repr(value)[1:-1], json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1])
    yield from (line.strip() for line in value.splitlines() if len(line.strip()) >= 2 * _SHORTEST_ENCODED)


@lru_cache(maxsize=64)
def _pattern(forms: tuple[_Form, ...]) -> re.Pattern[bytes]:
    """Each form ends in an empty group, which tells that it matched. Encoders wrap their lines wherever they like."""
    patterns = (
        b"\n?".join(re.escape(bytes([byte])) for byte in data) if is_encoded else b"".join(map(_in_url, data)) + tail
        for data, _, _, is_encoded, tail in forms
    )
    return re.compile(b"|".join(pattern + b"()" for pattern in patterns))


def _in_url(byte: int) -> bytes:
    """Each library leaves other signs of an address as they are, and a redirect may encode them twice."""
    if (sign := bytes([byte])).isalnum():
        return sign
    return b"(?:%%(?:25)?(?i:%02x)|%b%b)" % (byte, re.escape(sign), rb"|\+" if sign == b" " else b"")


def _encoded(data: bytes) -> Iterator[bytes]:
    import base64

    if len(data) >= _SHORTEST_ENCODED:
        yield from (data.hex().encode(), base64.b16encode(data))
        # Inside a longer text, a value has one of three spellings, whose ends depend on its neighbours.
        for shift in range(3):
            whole = data[shift : shift + (len(data) - shift) // 3 * 3]
            yield from (base64.b64encode(whole), base64.urlsafe_b64encode(whole))


def _raw(text: str) -> bytes:
    return text.encode(errors="replace")
