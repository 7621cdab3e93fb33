"""Where commands run: under bubblewrap, in Docker, or, if the user says so, unconfined."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from reactor.core.errors import ReactorError, suggest
from reactor.tools.host import Host
from reactor.tools.process import Ended, run_program

_KINDS = {"none": "bubblewrap", "unix-local": "bubblewrap"} | {m: m for m in ("bubblewrap", "docker", "unconfined")}
_IMAGE = "node:22-bookworm-slim"
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_INSIDE = "/workspace"
_OPT_IN = "To run commands with no sandbox, set `sandbox: {mode: unconfined}` in reactor.yml."
_SYSTEM = (
    *("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/nix/store"),
    *(
        f"{prefix}/{folder}"
        for prefix in ("/usr", "/usr/local")
        for folder in ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share")
    ),
)
_FOR_NETWORK = (
    *("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs", "/etc/ssl/cert.pem"),
    *("/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/ca-certificates"),
)
_MOST_LINKS = 40


class Sandbox:
    """For these declared `programs`. No command may see a `private` folder."""

    def __init__(self, host: Host, programs: Iterable[str], private: Iterable[Path]) -> None:
        self._host, self._settings, self._private = host, host.sandbox, [path.resolve() for path in private]
        self._programs = sorted(programs)
        self.kind = _KINDS.get(self._settings.mode, self._settings.mode)
        self._ready = False

    async def require_ready(self) -> None:
        """Raises `ReactorError` unless a command can be confined as the configuration says."""
        if self.kind not in _KINDS:
            raise ReactorError(f"`sandbox.mode` cannot be `{self.kind}`. {suggest(self.kind, _KINDS.values())}")
        if missing := next((path for path in self._readable if not path.exists()), None):
            raise ReactorError(f"`sandbox.read` names {missing}, which does not exist. Correct it in reactor.yml.")
        if self._ready or self.kind == "unconfined":
            return
        if self.kind == "docker":
            remedy = f"Start Docker, and run `docker pull {self._image}`."
            probe = [self._runner("docker", "Install Docker."), "image", "inspect", "--format", "{{.Id}}", self._image]
            ended = await _started(probe, os.environ, 60)
        else:
            remedy = "Allow unprivileged user namespaces, or set `sandbox.mode` to `docker`."
            with TemporaryDirectory() as empty:
                ended = await _started(self._in_bubblewrap(Path(empty), ["/bin/sh", "-c", ":"]), {}, 60)
        if ended.code != 0:
            cause = ended.stopped or " ".join(ended.err.decode(errors="replace").split())[:300].rstrip(".")
            raise ReactorError(f"commands are refused, since {self.kind} does not work: {cause}. {remedy} {_OPT_IN}")
        self._ready = True

    async def run(
        self, program: str, arguments: Sequence[str], stdin: bytes, workspace: Path, variables: Mapping[str, str]
    ) -> Ended:
        """Variables go by the environment, since any user of the machine can read a command line."""
        await self.require_ready()
        command, seconds = [self._host.program(program), *arguments], self._settings.seconds
        if self.kind == "docker":
            return await self._in_docker(command, stdin, workspace, variables)
        folders = [*(str(Path(self._host.program(name)).parent) for name in self._programs), *_SYSTEM_PATH]
        environment = {"PATH": os.pathsep.join(dict.fromkeys(folders)), "LANG": "C.UTF-8", **variables}
        if self.kind == "unconfined":
            return await _started(command, {"HOME": str(workspace)} | environment, seconds, stdin, workspace)
        return await _started(self._in_bubblewrap(workspace, command), {"HOME": "/tmp"} | environment, seconds, stdin)

    @property
    def _image(self) -> str:
        return self._settings.image or _IMAGE

    @property
    def _readable(self) -> list[Path]:
        return [(self._host.project / os.path.expanduser(name)).resolve() for name in self._settings.read]  # noqa: PTH111

    def _runner(self, name: str, remedy: str) -> str:
        if not (found := shutil.which(name)):
            raise ReactorError(f"commands are refused, since `{name}` is not on PATH. {remedy} {_OPT_IN}")
        return found

    def _in_bubblewrap(self, workspace: Path, command: list[str]) -> list[str]:
        runner = self._runner("bwrap", "Install bubblewrap, or set `sandbox.mode` to `docker`.")
        programs = map(self._host.program, self._programs)
        view = bubblewrap_view(programs, self._readable, self._private, self._settings.online)
        inside = ["--bind", str(workspace), _INSIDE, "--chdir", _INSIDE, "--remount-ro", "/"]
        # In KiB and in blocks of 512 bytes. They fail only where the user's own limit is lower.
        limits = f"ulimit -c 0; ulimit -d {self._settings.memory_mb << 10}; ulimit -f {self._settings.file_mb << 11}"
        limited = ["/bin/sh", "-c", f'{{ {limits}; }} 2>/dev/null; exec "$@"', "sh"]
        return [*limited, runner, *view, *inside, "--", *command]

    async def _in_docker(
        self, command: list[str], stdin: bytes, workspace: Path, variables: Mapping[str, str]
    ) -> Ended:
        docker, name = self._runner("docker", "Install Docker."), f"reactor-{os.urandom(8).hex()}"
        words = [docker, "run", "--rm", "--interactive", "--pull=never", f"--name={name}", "--read-only"]
        words += ["--cap-drop=ALL", "--security-opt=no-new-privileges", "--pids-limit=512", "--tmpfs=/tmp"]
        words += [f"--network={'bridge' if self._settings.online else 'none'}", f"--user={os.getuid()}:{os.getgid()}"]
        words += [f"--memory={self._settings.memory_mb}m", f"--ulimit=fsize={self._settings.file_mb << 20}"]
        words += [f"--volume={workspace}:{_INSIDE}", *(f"--volume={path}:{path}:ro" for path in self._readable)]
        words += [f"--workdir={_INSIDE}", "--env=HOME=/tmp", *(f"--env={variable}" for variable in variables)]
        words += [f"--entrypoint={command[0]}", "--", self._image, *command[1:]]
        ended = None
        try:
            ended = await _started(words, {**os.environ, **variables}, self._settings.seconds, stdin)
            return ended
        finally:
            if ended is None or ended.stopped:  # the container outlives its client
                await _started([docker, "rm", "--force", name], os.environ, 30)


async def _started(
    command: list[str], environment: Mapping[str, str], seconds: float, stdin: bytes = b"", cwd: Path | None = None
) -> Ended:
    try:
        return await run_program(command, environment, seconds, stdin, cwd)
    except (OSError, ValueError) as error:
        return Ended(None, b"", b"", f"it could not be started: {getattr(error, 'strerror', None) or error}")


def bubblewrap_view(
    programs: Iterable[str], readable: Iterable[Path], private: Iterable[Path], online: bool
) -> list[str]:
    """A `private` folder stays hidden even if it lies among the system's."""
    system = [Path(name) for name in (*_SYSTEM, *(_FOR_NETWORK if online else ()))]
    # Without --cap-drop, a command started by root could mount what is read-only as writable.
    words = ["--unshare-all", *["--share-net"] * online, "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", *_bound(system)]
    for folder in private:
        for place in (top / folder.relative_to(top.resolve()) for top in system if _within(folder, [top.resolve()])):
            words += ["--tmpfs", str(place)] if folder.is_dir() else []
    hops = list(dict.fromkeys(hop for program in programs for hop in _hops(Path(program))))
    extra = [*(part for hop in hops if not _within(hop, system) for part in _installation(hop)), *readable]
    words += _bound(dict.fromkeys(extra))
    for hop in (hop for hop in hops if not _within(hop, [*system, *extra])):
        words += ["--symlink", str(hop.resolve()), str(hop)] if hop.is_symlink() else _bound([hop])
    return words


def _bound(paths: Iterable[Path]) -> list[str]:
    """What a command sees: its workspace, and the installed programs read-only."""
    return [word for path in paths for word in ("--ro-bind-try", str(path), str(path))]


def _within(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _hops(program: Path) -> Iterator[Path]:
    """Each link on the way to a program, and to the interpreter of its virtual environment."""
    python = program.with_name("python")
    for hop in (program, program.resolve().with_name("python"), python):
        if hop is program or (hop.parent.parent / "pyvenv.cfg").exists():
            for _ in range(_MOST_LINKS):
                yield hop
                if not hop.is_symlink():
                    break
                hop = Path(os.path.normpath(hop.parent / hop.readlink()))
    yield program.resolve()


def _installation(program: Path) -> list[Path]:
    """The folders of the Python or conda environment that a program is part of. A project may lie beside them."""
    prefix = program.parent.parent
    known = any(any(prefix.glob(sign)) for sign in ("pyvenv.cfg", "conda-meta", "lib/python3*/os.py"))
    return [prefix / name for name in ("bin", "lib", "lib64", "share", "pyvenv.cfg")] if known else []
