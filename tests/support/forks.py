"""Runs `reactor` in a fork of a process that has imported it and its libraries, which is most of a command's cost.

A test of what a command imports must start a process of its own.
"""

import gc
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module

_LIBRARIES = (
    "agents",
    "agents.models.openai_chatcompletions",
    "cel_expr_python.cel",
    "cryptography.hazmat.primitives.serialization",
    "filelock",
    "httpcore2",
    "jsonschema",
    "markdown_it",
    "msgspec",
    "networkx",
    "openai.resources.chat",
    "sse_starlette",
    "starlette.applications",
    "typer",
    "uvicorn",
    "watchfiles",
    "yaml",
)
_LEFT_OUT = ("reactor.__main__", "reactor.executors.", "reactor.models.local.")  # the last two need optional packages
_servers = []


@contextmanager
def forking():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    environment = os.environ.copy()
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with theirs:
        server = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env=environment)
    with server, ours:
        _servers.append(ours)
        yield
        _servers.clear()
        server.kill()  # which may still be importing


class Fork:
    """A command that starts `python -m reactor`, with as much of `subprocess.Popen` as tests use."""

    def __init__(self, command, streams, cwd=None):
        self.returncode = None
        ours, theirs = socket.socketpair()
        with ours, theirs:
            order = json.dumps([command[3:], str(cwd or os.getcwd()), dict(os.environ)])  # noqa: PTH109
            socket.send_fds(_servers[0], [order.encode()], [*(stream.fileno() for stream in streams), theirs.fileno()])
            ours.settimeout(300)
            self._said = ours.makefile("rb", buffering=0)
        self.pid = int(self._said.readline())

    def send_signal(self, number):
        if self.returncode is None and not select.select([self._said], [], [], 0)[0]:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self):
        """The code is -1 if a signal ended it."""
        if self.returncode is None:
            with self._said:
                self.returncode = int(self._said.read() or -1)
        return self.returncode


def run(command, stdin, cwd):
    """As `subprocess.run`."""
    if not _servers:
        return subprocess.run(command, input=stdin, capture_output=True, text=True, cwd=cwd, timeout=300)
    with ExitStack() as stack:
        streams = [stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8")) for _ in range(3)]
        streams[0].write(stdin)
        streams[0].seek(0)
        code = Fork(command, streams, cwd).wait()
        for stream in streams:
            stream.seek(0)
        return subprocess.CompletedProcess(command, code, streams[1].read(), streams[2].read())


@contextmanager
def start(command, stderr, afresh=False):
    """As `subprocess.Popen`. A fork skips Python's own ending, so a test of how a process ends starts it `afresh`."""
    if afresh or not _servers:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
            yield process
        return
    ours, theirs = os.pipe()
    with tempfile.TemporaryFile() as stdin, os.fdopen(theirs, "w") as stdout:
        process = Fork(command, [stdin, stdout, stderr])
    with os.fdopen(ours, encoding="utf-8") as process.stdout:
        try:
            yield process
        finally:
            process.wait()


def _serve():
    for library in _LIBRARIES:
        import_module(library)
    for module in pkgutil.walk_packages(import_module("reactor").__path__, "reactor."):
        if not module.name.startswith(_LEFT_OUT):
            import_module(module.name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    orders = socket.socket(fileno=os.dup(0))
    while (order := socket.recv_fds(orders, 1 << 20, 4))[0]:
        if not os.fork():
            orders.close()
            _command(*json.loads(order[0]), *order[1])
        for descriptor in order[1]:
            os.close(descriptor)


def _command(arguments, cwd, environment, stdin, stdout, stderr, result):
    code = 1
    try:
        os.write(result, b"%d\n" % os.getpid())
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number, descriptor in enumerate((stdin, stdout, stderr)):
            os.dup2(descriptor, number)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(environment)
        sys.argv[1:] = arguments
        runpy.run_module("reactor", run_name="__main__")
    except SystemExit as leaving:
        code = leaving.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
            os.write(result, b"%d" % code)
        os._exit(0)


if __name__ == "__main__":
    _serve()
