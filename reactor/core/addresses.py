"""Addresses: a webhook's, where `${NAME}` stands for a secret, and whether a host is this machine."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from reactor.core.jsonvalue import fingerprint

VARIABLE = re.compile(r"\$\{(\w+)\}")
WITHHELD = "/…#"
_BARE = re.compile(r"(\w+://[^/?#@]*)?/*")


def url_fault(written: str) -> str | None:
    """Why no environment could make this an HTTP address, if none could. It never quotes the address."""
    if "${" in VARIABLE.sub("", written):
        return "a variable is written `${NAME}`"
    if VARIABLE.match(written):
        return None
    try:
        parts = urlsplit(VARIABLE.sub("1", written))
        fits = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        fits = False
    if not fits or re.search(r"[\x00-\x20\x7f]", written):
        return "it must be an `http://` or `https://` address with no spaces, or `${NAME}` for one in the environment"
    return None


def receiver(written: str) -> str:
    """The address as it is shown. A password, a path or a query may be the secret, so they are left out."""
    start, rest = re.fullmatch(r"((?:\w+://)?)(?:[^/?#]*@)?(.*)", written, re.DOTALL).groups()  # type: ignore[union-attr]
    host = re.split(r"[/?#]", rest)[0]
    return f"{start}{host}{'/…' if rest[len(host) :].strip('/') else ''}"


def as_stored(written: str) -> str:
    """What the outbox keeps. If a secret could be written in the address, that is only enough to find it again."""
    is_bare = _BARE.fullmatch(VARIABLE.sub("", written))
    return written if is_bare else f"{receiver(written).removesuffix('/…')}{WITHHELD}{fingerprint(written)[:24]}"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
