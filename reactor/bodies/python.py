"""A render by a Python function, sync or async."""

import asyncio
import contextvars
import ctypes
import inspect
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from reactor.core.jsonvalue import copy
from reactor.core.render import Context, Failed, Render, Rendered
from reactor.core.secrets import scrub

_BLOCKED = 3.0  # seconds in which a loop has not begun a function
RenderFunction: TypeAlias = Callable[[Context], Any]
_TIMEOUT, _PAUSE_AFTER_TIMEOUT = 300.0, 60.0


@dataclass(frozen=True, slots=True)
class PythonBody:
    """A function that a program `passed` runs on that program's loop, if it is async."""

    function: RenderFunction
    timeout: float = 0
    passed: bool = True

    async def __call__(self, render: Render) -> Rendered | Failed:
        # Copies, so that a function which edits what it is given cannot touch anyone's truth.
        inputs, item, prior = copy([render.context.inputs, render.context.item, render.context.prior])
        context = replace(render.context, inputs=inputs, item=item, prior=prior, _files={}, _notes=[])
        try:
            output = await call(self.function, context, self.timeout or _TIMEOUT, here=self.passed)
            return Rendered(output, files=context._files, notes=tuple(context._notes))
        except OutOfTime as error:
            reason = f"the function timed out: {error}. To allow more, set `timeout` under Runtime"
            return Failed(reason, transient=True, retry_after=_PAUSE_AFTER_TIMEOUT)
        except (Exception, SystemExit) as error:
            return Failed(describe_error(error), transient=True)
        except asyncio.CancelledError as error:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            return Failed(describe_error(error), transient=True)


class OutOfTime(Exception):
    pass


class _Interrupt(BaseException):
    """Raised inside a function that is out of time. Like Ctrl-C, it passes through `except Exception`."""


async def call(
    function: Callable[[Any], Any], argument: object, seconds: float | None = None, here: bool = False
) -> Any:
    """Whatever a user's function does, the engine goes on and the process can end. Raises `OutOfTime`, or what it does.

    A plain function runs on a thread. An async one runs `here`, or else on a loop apart, where it may block.
    """
    thread = None
    try:
        async with asyncio.timeout(seconds) as limit:
            if inspect.iscoroutinefunction(function):
                result = function(argument)
            else:
                thread, future = _started(function, argument)
                result = await asyncio.wrap_future(future)
            if not inspect.isawaitable(result):
                return result
            if here:
                return await result
            return await _apart(result)
    except TimeoutError:
        if not limit.expired():
            raise
        if thread and thread.is_alive():  # it takes effect once the thread runs Python code
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Interrupt))
        raise OutOfTime(f"it gave no answer in {seconds:g} s") from None


def describe_error(error: BaseException) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__ and f.line]
    place = f" (at {Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
    return scrub(f"{type(error).__name__}: {error}{place}")


def _started(function: Callable[[Any], Any], argument: object) -> tuple[threading.Thread, Future[Any]]:
    future: Future[Any] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(argument))
            except StopIteration as error:  # which a future cannot carry
                future.set_exception(RuntimeError(describe_error(error)))
            except BaseException as error:
                if not future.done():
                    future.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True)
    thread.start()
    return thread, future


async def _apart(result: Awaitable[Any]) -> Any:
    """A loop that another function has blocked is left to that function."""
    while True:
        loop, turn = _loop_apart(), Future[None]()
        ended = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_contained(result, turn), loop))
        try:
            await asyncio.wait([ended], timeout=_BLOCKED)
            if not turn.cancel():
                return await ended
        finally:
            ended.cancel()
        if _loop_apart() is loop:
            _loop_apart.cache_clear()


async def _contained(result: Awaitable[Any], turn: Future[None]) -> Any:
    try:
        return await result if turn.set_running_or_notify_cancel() else None
    except (SystemExit, KeyboardInterrupt) as error:  # which would stop the loop
        raise RuntimeError(describe_error(error)) from None


@cache
def _loop_apart() -> asyncio.AbstractEventLoop:
    """One for all functions, since they may share a client that belongs to a loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
