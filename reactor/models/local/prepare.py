"""The first use of the default model: announce, check for space, fetch, convert."""

import shutil
from pathlib import Path

from filelock import FileLock, Timeout
from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

from reactor.core.errors import ModelError
from reactor.models.local.cache import MODEL_NAME, REPOSITORY
from reactor.models.local.convert import convert
from reactor.models.local.progress import Progress, say

# Downloads the default model's original files into the Hugging Face cache.

# The sizes are approximate, and serve only to announce the download and to check for space.
FILES = {
    "config.json": 2_000,
    "tokenizer.json": 17_300_000,
    "model-00001-of-00002.safetensors": 4_967_000_000,
    "model-00002-of-00002.safetensors": 1_184_000_000,
}


def originals_folder() -> Path:
    return Path(constants.HF_HUB_CACHE) / f"models--{REPOSITORY.replace('/', '--')}"


def bytes_to_download() -> int:
    return sum(size for name, size in FILES.items() if _cached(name) is None)


def fetch() -> Path:
    """The checkpoint's folder. Files that are already there cost no request."""
    first, *others = FILES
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
            "and run again (finished files are kept), use a GGUF file of your own, or set a provider's key."
        ) from error


# The first use of the default model: announce, check for space, fetch, convert.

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
