"""The first use of the default model: announce, check for space, fetch, convert."""

import shutil
from pathlib import Path

from filelock import FileLock, Timeout

from reactor.core.errors import ModelError
from reactor.models.local.cache import MODEL_NAME, REPOSITORY
from reactor.models.local.convert import convert
from reactor.models.local.fetch import bytes_to_download, fetch, originals_folder
from reactor.models.local.progress import Progress, say

CONVERTED_BYTES = 1_900_000_000


def prepare(target: Path) -> None:
    """Make `target` exist. Of several processes, one does the work and the others wait for it."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(target.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another process that is preparing {MODEL_NAME}.")
            lock.acquire()
        try:
            if not target.exists():
                _build(target)
        finally:
            lock.release()
    except OSError as error:
        raise ModelError(
            f"Could not prepare {target}: {error}. Set REACTOR_CACHE_DIR to a writable folder with room for the model."
        ) from error


def _build(target: Path) -> None:
    originals, download = originals_folder(), bytes_to_download()
    source = f"about {_size(download)} to download into" if download else "already downloaded to"
    say(
        f"Preparing the embedded model, {REPOSITORY}. This happens once.\n"
        f"  Originals: {source} {originals}\n"
        f"  Converted: about {_size(CONVERTED_BYTES)} kept at {target}"
    )
    _check_space(originals, download, target.parent)
    checkpoint = fetch()
    total = sum(file.stat().st_size for file in checkpoint.glob("*.safetensors"))
    with Progress(desc="Converting", total=total) as progress:
        convert(checkpoint, target, progress.update)
    say(f"{MODEL_NAME} is ready. The originals ({_size(total)}) can be deleted: {originals}")


def _check_space(originals: Path, download: int, models: Path) -> None:
    existing = next(folder for folder in (originals, *originals.absolute().parents) if folder.exists())
    if existing.stat().st_dev == models.stat().st_dev:
        needs = [(models, download + CONVERTED_BYTES, "HF_HOME and REACTOR_CACHE_DIR")]
    else:
        needs = [(existing, download, "HF_HOME"), (models, CONVERTED_BYTES, "REACTOR_CACHE_DIR")]
    for folder, needed, variables in needs:
        if (free := shutil.disk_usage(folder).free) < needed:
            raise ModelError(
                f"{MODEL_NAME} needs {_size(needed)} on the disk that holds {folder}, and {_size(free)} is "
                f"free. Make room, or point {variables} at a larger disk."
            )


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB"
