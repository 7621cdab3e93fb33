"""The embedding model, and the one thread on which all learning is done."""

import asyncio
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar

from reactor.core.errors import ModelError
from reactor.core.logs import log

if TYPE_CHECKING:
    from reactor.learning.index import Vector

_T = TypeVar("_T")
REPOSITORY, REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
FILES = "onnx/model_quantized.onnx", "tokenizer.json"
WIDTH = 384
_TOKENS = 256
_PACKAGES = "huggingface_hub", "numpy", "onnxruntime", "tokenizers"
_PAUSE = 30.0  # seconds after a failure, so that a thousand renders do not each wait for the network
_THREAD = ThreadPoolExecutor(1, "learning")


def require_packages(user: str) -> None:
    if missing := [name for name in _PACKAGES if not find_spec(name)]:
        raise ModelError(
            f"{user} needs packages that are not installed: {', '.join(missing)}. "
            'Run `pip install ".[learn]"` in a clone of Reactor.'
        )


async def aside(job: Callable[[], _T]) -> _T:
    """Jobs run in the order given, and to their end even if nobody waits any more."""
    return await asyncio.shield(asyncio.wrap_future(_THREAD.submit(job)))


class _Model:
    def __init__(self) -> None:
        self.is_ready, self._lock = False, threading.Lock()
        self._failure: tuple[float, str] | None = None

    def prepare(self, offline: bool) -> None:
        """Raises `ModelError`."""
        with self._lock:
            if self._failure and time.monotonic() < self._failure[0]:
                raise ModelError(self._failure[1])
            try:
                self.is_ready = self.is_ready or self._load(offline)
            except Exception as error:  # The hub, the tokenizer and the runtime share no base class.
                cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
                remedy = "Run once without --offline" if offline else "Check the connection to huggingface.co"
                message = f"Could not load the embedding model {REPOSITORY}: {cause}. {remedy}."
                self._failure = time.monotonic() + _PAUSE, message
                raise ModelError(message) from None

    def _load(self, offline: bool) -> bool:
        # Both read these when they are imported, and would otherwise report to their makers.
        os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from tokenizers import Tokenizer, Truncation

        paths = [try_to_load_from_cache(REPOSITORY, name, revision=REVISION) for name in FILES]
        if not all(isinstance(path, str) for path in paths):
            log.info("Fetching the embedding model %s, 24 MB. This happens once.", REPOSITORY)
            paths = [hf_hub_download(REPOSITORY, name, revision=REVISION, local_files_only=offline) for name in FILES]
        onnxruntime.disable_telemetry_events()  # in case the program had imported it already
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(paths[0], options, providers=["CPUExecutionProvider"])
        self._tokenizer, self._cut = Tokenizer.from_file(str(paths[1])).compile(), Truncation(_TOKENS)
        return True

    @lru_cache(1024)  # noqa: B019 (there is one model)
    def embed(self, text: str) -> "Vector":
        """One text at a time: in a batch, quantization would make a vector depend on the texts beside it."""
        import numpy as np

        ids = np.array([self._tokenizer.encode(text, padding=None, truncation=self._cut).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean: Vector = self._session.run(None, given)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)


MODEL = _Model()


async def prepare(offline: bool) -> None:
    if not MODEL.is_ready:
        await aside(lambda: MODEL.prepare(offline))
