"""Which model is the default, and where its converted copy is kept."""

import os
from pathlib import Path

from platformdirs import user_cache_dir

MODEL_NAME = "SmolLM3-3B"
REPOSITORY = f"HuggingFaceTB/{MODEL_NAME}"

# Raise this when the converter's output or the chat template changes, so that old copies stop counting.
CONVERSION = 1


def cached_model() -> Path:
    """The default model's path. The file is complete if it exists."""
    folder = Path(os.environ.get("REACTOR_CACHE_DIR") or user_cache_dir("reactor"))
    return folder.expanduser().absolute() / "models" / f"{MODEL_NAME}-Q4_0-v{CONVERSION}.gguf"
