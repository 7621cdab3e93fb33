"""A render by a Python function, sync or async."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from reactor.bodies.calling import OutOfTime, call, describe_error
from reactor.core.jsonvalue import copy
from reactor.core.render import Context, Failed, Render, Rendered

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
