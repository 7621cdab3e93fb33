"""`reactor.lock`: the plan in a form to review and commit. Its answers let a clone compile with no model."""

from pathlib import Path

import msgspec

from reactor.core.errors import ReactorError
from reactor.core.files import TextError, read_text, write_whole
from reactor.core.jsonvalue import encode
from reactor.core.plan import Plan

FILE_NAME = "reactor.lock"
VERSION = 1


class _Version(msgspec.Struct):
    version: int


class _Lock(_Version):
    plan: Plan


def read_lock(project: Path) -> Plan | None:
    path = project / FILE_NAME
    if not path.exists():
        return None
    try:
        source = read_text(path, 256 << 20)
        if (version := msgspec.json.decode(source, type=_Version).version) > VERSION:
            raise ReactorError(f"{path} has format {version}, and this Reactor reads up to {VERSION}. Upgrade Reactor.")
        return msgspec.json.decode(source, type=_Lock).plan
    except (TextError, msgspec.DecodeError, RecursionError) as error:
        raise ReactorError(
            f"{path} cannot be read: {str(error).rstrip('.')}. Restore it, or run `reactor compile --force`."
        ) from None


def write_lock(project: Path, plan: Plan) -> None:
    lock = {"format": "reactor-lock", "version": VERSION, "hash": plan.hash, "plan": plan}
    write_whole(project / FILE_NAME, [msgspec.json.format(encode(lock)), b"\n"])
