"""The first use of the default model: announce, check for space, fetch, convert."""

import shutil
import sys
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils.tqdm import tqdm

from reactor.core.errors import ModelError
from reactor.models.local.cache import MODEL_NAME, REPOSITORY
from reactor.models.local.convert import convert

_SECONDS_BETWEEN_LINES = 10
# The sizes are approximate, and serve only to announce the download and to check for space.
_FILES = {
    "config.json": 2_000,
    "tokenizer.json": 17_300_000,
    "model-00001-of-00002.safetensors": 4_967_000_000,
    "model-00002-of-00002.safetensors": 1_184_000_000,
}
_CONVERTED_BYTES = 1_900_000_000


def prepare(target: Path) -> None:
    """Make `target` exist. Of several processes, one does the work and the others wait for it."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(target.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            _say(f"Waiting for another process that is preparing {MODEL_NAME}.")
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


class Progress(tqdm):
    """A bar on a terminal, or an occasional line in a log. It is a tqdm, which huggingface_hub reports to."""

    def __init__(self, *args: Any, **options: Any) -> None:
        self._terminal = sys.stderr.isatty()
        options.update(disable=False, unit="B", unit_scale=True, position=0)
        if not self._terminal:
            options.update(
                bar_format="{desc}: {n_fmt}B of {total_fmt}B after {elapsed}",
                mininterval=_SECONDS_BETWEEN_LINES,
                miniters=1,
            )
        super().__init__(*args, **options)  # type: ignore[no-untyped-call]

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if self._terminal:
            super().display(msg, pos)
        elif msg is None and self.n:
            _say(str(self))

    def update_transfer(self, count: int) -> None:
        """Without this and the next method, a Xet download opens a second bar for its network traffic."""

    def set_transfer_postfix_str(self, *args: Any, **options: Any) -> None:
        pass

    def close(self) -> None:
        if not self.disable and not self._terminal:
            self.display()
            # tqdm would finish with carriage returns and a blank line.
            self.disable: bool = True
        super().close()


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _originals_folder() -> Path:
    return Path(constants.HF_HUB_CACHE) / f"models--{REPOSITORY.replace('/', '--')}"


def _bytes_to_download() -> int:
    return sum(size for name, size in _FILES.items() if _cached(name) is None)


def _fetch() -> Path:
    """The checkpoint's folder. Files that are already there cost no request."""
    first, *others = _FILES
    folder = (_cached(first) or _download(first, None)).parent
    for name in others:
        if not (folder / name).exists():
            # A snapshot's folder is named for its commit, and all files must come from the same one.
            _download(name, folder.name)
    return folder


def _cached(name: str) -> Path | None:
    found = try_to_load_from_cache(REPOSITORY, name)
    return Path(found) if isinstance(found, str) else None


def _download(name: str, revision: str | None) -> Path:
    try:
        return Path(hf_hub_download(REPOSITORY, name, revision=revision, tqdm_class=Progress))
    except Exception as error:  # The hub, its HTTP client and its Xet client share no base class.
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise ModelError(
            f"Could not download {name} of {REPOSITORY}: {cause}. Check the connection to huggingface.co "
            "and run again (finished files are kept), use a GGUF file of your own, "
            "or name another `model.provider` in reactor.yml."
        ) from error


def _build(target: Path) -> None:
    originals, download = _originals_folder(), _bytes_to_download()
    source = f"about {_size(download)} to download into" if download else "already downloaded to"
    _say(
        f"Preparing the embedded model, {REPOSITORY}. This happens once.\n"
        f"  Originals: {source} {originals}\n"
        f"  Converted: about {_size(_CONVERTED_BYTES)} kept at {target}"
    )
    _check_space(originals, download, target.parent)
    checkpoint = _fetch()
    total = sum(file.stat().st_size for file in checkpoint.glob("*.safetensors"))
    with Progress(desc="Converting", total=total) as progress:
        convert(checkpoint, target, progress.update)
    _say(f"{MODEL_NAME} is ready. The originals ({_size(total)}) can be deleted: {originals}")


def _check_space(originals: Path, download: int, models: Path) -> None:
    existing = next(folder for folder in (originals, *originals.absolute().parents) if folder.exists())
    if existing.stat().st_dev == models.stat().st_dev:
        needs = [(models, download + _CONVERTED_BYTES, "HF_HOME and REACTOR_CACHE_DIR")]
    else:
        needs = [(existing, download, "HF_HOME"), (models, _CONVERTED_BYTES, "REACTOR_CACHE_DIR")]
    for folder, needed, variables in needs:
        if (free := shutil.disk_usage(folder).free) < needed:
            raise ModelError(
                f"{MODEL_NAME} needs {_size(needed)} on the disk that holds {folder}, and {_size(free)} is "
                f"free. Make room, or point {variables} at a larger disk."
            )


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB"
