"""The process that prepares and serves the model. It lives for as long as its stdin is open.

Downloading, converting and loading all happen here, so that the parent cancels them by ending a process.
"""

import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn

import msgspec

from reactor.core.errors import ModelError
from reactor.models.local.cache import MODEL_NAME, cached_model
from reactor.models.local.messages import ANSWER_PREFIX, Answer, Launch

_CLEANUP_SECONDS = 1.0


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        # Unwinding, unlike dying on the spot, deletes partial downloads and conversions.
        signal.signal(number, lambda *_: sys.exit())
    line = sys.stdin.buffer.readline()
    if not line:
        return
    launch = msgspec.json.decode(line, type=Launch)
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        _serve(_model(launch), launch)
    except ModelError as error:
        _answer(Answer(error=str(error)))
        sys.exit(1)


def _follow_parent() -> NoReturn:
    """The kernel closes the pipe however the parent ends, SIGKILL included."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    # Python runs no signal handler while the main thread is in native code.
    time.sleep(_CLEANUP_SECONDS)
    os._exit(1)


def _model(launch: Launch) -> Path:
    if launch.gguf is not None:
        return Path(launch.gguf)
    model = cached_model()
    if not model.exists():
        # huggingface_hub reads this when it is imported.
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        from reactor.models.local.prepare import prepare

        prepare(model)
    return model


def _serve(model: Path, launch: Launch) -> NoReturn:
    # From here on, everything written is log, which the parent keeps from the user's terminal.
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    # Nothing is left to clean up, and the default action also interrupts native code.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    from reactor.models.local.llama import listen

    try:
        server = listen(model, MODEL_NAME if launch.gguf is None else model.stem, launch.context, launch.key)
    except RuntimeError:
        # The cause is in llama.cpp's log, and a traceback would push it out of the tail that is kept.
        sys.exit(1)
    _answer(Answer(address=server.listening_address))
    while True:
        time.sleep(3600)


def _answer(answer: Answer) -> None:
    os.write(sys.stdout.fileno(), b"\n" + ANSWER_PREFIX + msgspec.json.encode(answer) + b"\n")


if __name__ == "__main__":
    main()
