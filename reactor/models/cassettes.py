"""Recorded model calls, a file for each, named by the hash of the request's body.

Headers and addresses are never stored, so a cassette holds no key and replays for any host.
"""

from pathlib import Path

import msgspec

from reactor.core.errors import ModelError, ReactorError
from reactor.core.files import write_whole
from reactor.core.jsonvalue import Object, fingerprint, normal
from reactor.models.prompt import without_recall

_VERSION = 1
_NOT_THE_QUESTION = ("stream", "max_tokens", "max_completion_tokens")


class _Cassette(msgspec.Struct):
    format: str
    version: int
    request: Object
    response: Object


class Cassettes:
    def __init__(self, folder: Path, mode: str) -> None:
        self.folder, self.mode = folder, mode

    def replay(self, request: Object) -> Object | None:
        path = self._path(request)
        try:
            cassette = msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), type=_Cassette)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ModelError(f"The cassette {path} cannot be read: {error}. Delete it to record it again.") from None
        if cassette.version > _VERSION:
            raise ModelError(f"The cassette {path} has format {cassette.version}. Upgrade Reactor to read it.")
        return cassette.response

    def record(self, request: Object, response: Object) -> None:
        cassette = _Cassette("reactor-cassette", _VERSION, request, response)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            write_whole(self._path(request), [msgspec.json.format(msgspec.json.encode(cassette)), b"\n"])
        except (OSError, ReactorError) as error:
            raise ModelError(f"Cannot record a cassette in {self.folder}: {error}") from None

    def _path(self, request: Object) -> Path:
        # Client libraries differ in whether they spell out what is unset.
        stated = {
            name: value for name, value in request.items() if value not in (None, []) and name not in _NOT_THE_QUESTION
        }
        return self.folder / f"{fingerprint(without_recall(normal(stated)))[:32]}.json"
