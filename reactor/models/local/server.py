"""The parent's side of the embedded model. It imports none of the optional packages."""

import asyncio
import secrets
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections import deque
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import msgspec

from reactor.core.errors import ModelError
from reactor.models.local.cache import MODEL_NAME, cached_model
from reactor.models.local.messages import ANSWER_PREFIX, Answer, Launch

_LOG_LINES = 8
_STOP_SECONDS = 2.0


def require_packages(gguf: Path | None) -> None:
    """Raise ModelError unless the model can be served. This imports nothing and downloads nothing."""
    needed = ["xllamacpp"]
    if gguf is not None:
        _require_gguf(gguf)
    elif not cached_model().exists():
        needed += ["gguf", "numpy", "huggingface_hub"]
    if missing := [name for name in needed if not _installed(name)]:
        raise ModelError(
            f"The embedded model needs packages that are not installed: {', '.join(missing)}. "
            'Run `pip install ".[local]"` in a clone of Reactor, or name another `model.provider` in reactor.yml.'
        )


class LocalServer:
    """An OpenAI-compatible endpoint on loopback, serving `gguf` or else the default model."""

    def __init__(self, gguf: Path | None = None, context: int = 8192) -> None:
        self._gguf = gguf
        self._context = context
        self._lock = asyncio.Lock()
        self._child: _Child | None = None

    def require_ready(self) -> None:
        require_packages(self._gguf)

    async def start(self) -> tuple[str, str]:
        """The base URL and the API key, both of which change if the child has to be restarted.

        The first use of the default model takes minutes. Cancelling ends the child.
        """
        async with self._lock:
            if self._child is not None and self._child.alive:
                return await self._child.endpoint()
            await self.stop()
            await asyncio.to_thread(require_packages, self._gguf)
            gguf = None if self._gguf is None else str(self._gguf)
            self._child = child = await _Child.spawn(Launch(gguf, self._context, secrets.token_urlsafe(32)))
            try:
                return await child.endpoint()
            except BaseException:
                await self.stop()
                raise

    async def stop(self) -> None:
        """End the child, even one that is still starting. A later `start` begins a new one."""
        child, self._child = self._child, None
        if child is not None:
            await child.stop()


class _Child:
    def __init__(self, process: Process, launch: Launch) -> None:
        assert process.stdin is not None and process.stdout is not None
        self._process = process
        self._launch = launch
        self._lifeline = process.stdin
        self._lifeline.write(msgspec.json.encode(launch) + b"\n")
        self._stopped = False
        self._log: deque[str] = deque(maxlen=_LOG_LINES)
        self._answer = Answer()
        self._answered = asyncio.Event()
        self._reader = asyncio.create_task(self._read(process.stdout))

    @classmethod
    async def spawn(cls, launch: Launch) -> "_Child":
        # -P keeps the user's files in the working directory from shadowing modules.
        command = (sys.executable, "-P", "-m", "reactor.models.local.child")
        try:
            # In a session of its own the child misses the terminal's Ctrl-C, and the parent decides its end.
            process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, start_new_session=True)
        except OSError as error:
            raise ModelError(
                f"Could not run {sys.executable} for the embedded model: {error}. "
                "Check the machine's memory and process limits, or name another `model.provider` in reactor.yml."
            ) from error
        return cls(process, launch)

    @property
    def alive(self) -> bool:
        return self._process.returncode is None and not self._reader.done()

    async def endpoint(self) -> tuple[str, str]:
        await self._answered.wait()
        if not self._answer.address:
            raise ModelError(self._answer.error or self._explain(await self._process.wait()))
        return f"{self._answer.address}/v1", self._launch.key

    async def stop(self) -> None:
        self._stopped = True
        self._lifeline.close()
        try:
            # The child's own watch on the pipe cannot run while native code holds the interpreter.
            with suppress(ProcessLookupError):
                self._process.terminate()
            await asyncio.wait([self._reader], timeout=_STOP_SECONDS)
        finally:
            if self.alive:
                with suppress(ProcessLookupError):
                    self._process.kill()
        await self._process.wait()

    async def _read(self, output: asyncio.StreamReader) -> None:
        """Reads to the end, since a full pipe would stall the child."""
        try:
            while not output.at_eof():
                with suppress(ValueError):  # An over-long line of log is dropped.
                    line = await output.readline()
                    if line.startswith(ANSWER_PREFIX):
                        self._answer = msgspec.json.decode(line.removeprefix(ANSWER_PREFIX), type=Answer)
                        self._answered.set()
                    elif line.strip():
                        self._log.append(line.decode(errors="replace").rstrip())
            await self._process.wait()
        finally:
            self._answered.set()

    def _explain(self, status: int) -> str:
        if self._stopped:
            return "The embedded model was stopped while it was starting."
        if status == -signal.SIGKILL:
            remedy = f"It was killed, probably for lack of memory ({MODEL_NAME} takes about 4 GB)."
        elif status == -signal.SIGILL:
            remedy = "This processor lacks instructions that xllamacpp uses: build it from source."
        elif self._launch.gguf is None:
            remedy = f"If {cached_model()} is damaged, delete it, and it is made again."
        else:
            remedy = f"Check that {self._launch.gguf} is complete and that llama.cpp supports it."
        summary = f"The embedded model did not start (exit status {status}). {remedy}"
        return "\n  ".join([summary, *self._log])


def _installed(package: str) -> bool:
    spec = find_spec(package)
    # A plain folder of that name on the path, say one called gguf, is found too, but has no origin.
    return spec is not None and spec.origin is not None


def _require_gguf(path: Path) -> None:
    remedy = f"Give the path of a chat model in GGUF format, or give none to use {MODEL_NAME}."
    try:
        with path.open("rb") as stream:
            magic = stream.read(4)
    except OSError as error:
        raise ModelError(f"{path}: cannot read the model: {error.strerror}. {remedy}") from error
    if magic != b"GGUF":
        raise ModelError(f"{path}: not a GGUF file. {remedy}")
