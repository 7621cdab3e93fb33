"""Downloads the default model's original files into the Hugging Face cache."""

from pathlib import Path

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

from reactor.core.errors import ModelError
from reactor.models.local.cache import REPOSITORY
from reactor.models.local.progress import Progress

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
