"""A skill: a folder with a SKILL.md, found by name."""

import os
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reactor.core.errors import ReactorError
from reactor.core.files import TextError, decode_text, read_bytes
from reactor.core.jsonvalue import digest, fingerprint

_GUIDE = "SKILL.md"
_MOST_FILES, _MOST_BYTES = 500, 16 << 20
_HOMES = ("~/.claude/skills", "~/.codex/skills", "~/.agents/skills")


@dataclass(frozen=True, slots=True)
class Skill:
    files: dict[str, bytes]

    @property
    def guide(self) -> str:
        return unicodedata.normalize("NFC", decode_text(self.files[_GUIDE])).strip()

    @property
    def fingerprint(self) -> str:
        """Line ends don't count, so that a checkout on another system has the same plan."""
        others = {name: digest(data.replace(b"\r\n", b"\n")) for name, data in self.files.items()}
        return fingerprint(others | {_GUIDE: self.guide})


def load_skill(name: str, project: Path) -> Skill:
    """Raises `ReactorError`. A `namespace:name` may lie under its namespace, as a plugin's does, or alone."""
    namespace, _, bare = name.rpartition(":")
    places = [f"{namespace}/{bare}", f"{namespace}/skills/{bare}", name, bare] if namespace else [bare]
    for root in (str(project / "skills"), *map(os.path.expanduser, _HOMES)):
        for place in places:
            with suppress(OSError):
                if Path(root, place, _GUIDE).is_file():
                    return _read(Path(root, place))
    raise ReactorError(
        f"the skill `{name}` is not in skills/, {', '.join(_HOMES)}. Put it at skills/{places[0]}/{_GUIDE}."
    )


def _read(folder: Path) -> Skill:
    files: dict[str, bytes] = {}
    path, size = folder, 0
    try:
        for parent, folders, names in os.walk(folder):
            folders[:] = [name for name in folders if name[0] != "." and name not in ("__pycache__", "node_modules")]
            for path in (Path(parent, name) for name in names if name[0] != "."):
                if path.is_file():
                    data = read_bytes(path, _MOST_BYTES)
                    files[path.relative_to(folder).as_posix().encode(errors="replace").decode()] = data
                    size += len(data)
                if len(files) > _MOST_FILES or size > _MOST_BYTES:
                    limit = f"{_MOST_FILES} files and {_MOST_BYTES >> 20} MiB"
                    raise ReactorError(f"the skill at {folder} is past the limit of {limit}. Move some out of it.")
        path = folder / _GUIDE
        decode_text(files.get(_GUIDE) or files.setdefault(_GUIDE, read_bytes(path, _MOST_BYTES)))
    except TextError as error:
        raise ReactorError(f"{path}:{error.line}: {error}") from None
    return Skill(files)
