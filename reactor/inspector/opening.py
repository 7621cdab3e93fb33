"""Opening a ledger to look at, so that the verdict on its chain is about the very bytes that are shown."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from reactor.audit.audit import audit
from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object
from reactor.core.records import Checkpoint
from reactor.inspector.inspector import Inspector
from reactor.ledger.export import Export
from reactor.ledger.format import Archive
from reactor.ledger.loading import load
from reactor.ledger.locating import is_openprose
from reactor.ledger.reader import Reader
from reactor.project.archives import opened
from reactor.project.project import Project


@contextmanager
def inspecting(path: Path, name: str, project: Callable[[], Project] | None, follow: bool) -> Iterator[Inspector]:
    """A state directory of Reactor's is read as it grows, if it is to be followed. Anything else is verified first.

    Of a broken chain, only the entries before the break are shown: what comes after it could say anything.
    """
    with ExitStack() as stack:
        is_live = path.is_dir() and not is_openprose(path)
        if is_live and follow and _has_a_readable_plan(path):
            yield Inspector(path, name, stack.enter_context(opened(path)), project)
            return
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="reactor-")))
        fixed = path if is_live else _copied(path, scratch / "given")
        verdict = audit(fixed, replay=False) | {"ledger": name}
        if is_live and verdict.get("empty"):  # nothing has run yet, which is no fault
            verdict = {name: part for name, part in verdict.items() if name != "error"} | {"ok": True}
        if not (verdict["ok"] or is_openprose(fixed)):
            _require_export(path, verdict)
            fixed = _sound_part(fixed, verdict, scratch / "sound")
        try:
            reading = stack.enter_context(opened(fixed))
        except ReactorError as error:
            raise ReactorError(str(error).replace(str(fixed), str(path))) from None
        yield Inspector(path, name, reading, project, verdict)


def _has_a_readable_plan(state: Path) -> bool:
    with suppress(ReactorError, ValueError), opened(state) as reading, reading() as ledger:
        ledger.compiled()
        return True
    return False


def _copied(path: Path, folder: Path) -> Path:
    """So that nothing can change between its check and its reading."""
    try:
        folder.mkdir()
        if path.is_file():
            return Path(shutil.copyfile(path, folder / path.name))
        return Path(shutil.copytree(path, folder / "state", ignore_dangling_symlinks=True))
    except OSError as error:
        raise ReactorError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None


def _require_export(path: Path, verdict: Object) -> None:
    """An export with a damaged header still has its entries."""
    if path.is_dir() or verdict["entries"]:
        return
    with path.open("rb") as file:
        if b'{"entry":' not in file.read(4096).replace(b"\0", b""):
            raise ReactorError(
                f"Cannot read {path}: {verdict['error']['message']}. Name a state directory or an export."
            )


def _sound_part(path: Path, verdict: Object, folder: Path) -> Path:
    folder.mkdir()
    sound = verdict["entries"]
    with ExitStack() as stack:
        archive: Archive = Export(path) if path.is_file() else stack.enter_context(closing(Reader(path)))
        pruned = archive.pruned() if sound else None
        pruned = pruned if pruned and pruned[0].seq <= sound else None
        # It is a checkpoint that tells Reactor's ledgers from OpenProse's. This one is never checked.
        load(folder, islice(archive.records(), sound), Checkpoint(sound, verdict["head"], "", ""), pruned)
    return folder
