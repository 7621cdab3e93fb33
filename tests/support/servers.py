"""What the real servers of the tests share. Each listens on loopback, and skips its tests where it is not installed."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from glob import glob
from pathlib import Path

import pytest

from support.project import eventually

# Servers refuse to run as root, or to serve its files.
USER = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
AS_USER = {"user": USER.pw_uid, "group": USER.pw_gid, "extra_groups": []} if os.getuid() == 0 else {}


def program(name, package, also=""):
    """`also` is where the package puts it, if that is not on the PATH."""
    folders = [os.environ["PATH"], *sorted(glob(also), reverse=True)]  # noqa: PTH207
    if not (found := shutil.which(name, path=os.pathsep.join(folders))):
        (pytest.fail if os.environ.get("NO_SERVER_MAY_BE_ABSENT") else pytest.skip)(f"`{name}` is absent; {package}")
    return Path(found).resolve()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Server:
    """`with` starts it in a folder of its own. After `kill`, `start` brings it back with its port and its data."""

    def __init__(self):
        self.port, self.process = free_port(), None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="reactor-test-"))  # pytest's folders are closed to other users
        os.chown(self.folder, USER.pw_uid, USER.pw_gid)
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def prepare(self):
        pass

    def start(self):
        """Does nothing if it is running."""
        if self.process:
            return
        log = self.folder / "server.log"
        with log.open("a") as out:
            self.process = self.spawn(stdin=subprocess.DEVNULL, stdout=out, stderr=out, cwd=self.folder)
        eventually(lambda: self.process.poll() is not None or self.answers())
        assert self.process.poll() is None, log.read_text()

    def kill(self):
        """As a power cut would: the server and its children, with no warning."""
        if not self.process:
            return
        pid = self.process.pid
        with suppress(ProcessLookupError, FileNotFoundError):
            os.kill(pid, signal.SIGSTOP)  # so that it starts no more of them
            children = [int(n) for n in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
            for child in children:
                os.kill(child, signal.SIGKILL)
            eventually(lambda: all(map(_is_dead, children)))
        self.process.kill()
        self.process.wait()
        self.process = None

    def restart(self):
        self.kill()
        self.start()


def _is_dead(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] in "ZX"
    return True
