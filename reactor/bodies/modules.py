"""Loading a `module:function`, so that the code which runs is the code on disk that was fingerprinted."""

import builtins
import importlib
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any

from reactor.bodies.code import code_fingerprint, is_own, own_imports
from reactor.bodies.python import describe_error
from reactor.core.errors import ReactorError, suggest
from reactor.core.jsonvalue import digest

_LOADS = 3  # a module that writes one of its own files at each import is never still


class Modules:
    """Looks in the project's folder first."""

    def __init__(self, project: Path) -> None:
        self._project = project.resolve()
        self._loaded: dict[str, ModuleType] = {}
        self._sources: dict[str, dict[str, bytes]] = {}  # by module, the project's files as they were when it loaded

    def fingerprint(self, reference: str) -> str:
        """Of the code that `function` gives from here on. It is read from disk, so an edited module loads again."""
        name = reference.partition(":")[0]
        for _ in range(_LOADS):
            code = code_fingerprint(self.function(reference))
            if not _edited(self._sources[name]):
                break
            del self._loaded[name]
        return code

    def function(self, reference: str) -> Callable[[Any], Any]:
        name, _, attribute = reference.partition(":")
        if not name or not attribute:
            raise ReactorError(f"`{reference}` does not name a function. Write `module:function`.")
        try:
            if name not in self._loaded:
                with _TABLE.turn_of(self._project):
                    self._loaded[name], self._sources[name] = self._load(name.removesuffix(".py")), _TABLE.sources()
            module = self._loaded[name]
        except (Exception, SystemExit) as error:
            raise ReactorError(
                f"cannot load the module `{name}`: {describe_error(error)}. Put it beside the contracts."
            ) from None
        function: Callable[[Any], Any] | None = getattr(module, attribute, None)
        if not callable(function):
            known = (name for name, value in vars(module).items() if inspect.isfunction(value))
            raise ReactorError(f"the module `{name}` has no function `{attribute}`. {suggest(attribute, known)}")
        return function

    def _load(self, name: str) -> ModuleType:
        _TABLE.forget_edited()
        path = self._project / (name.replace(".", "/") + ".py")
        if not path.is_file():
            module = importlib.import_module(name)
            _TABLE.follow(Path(module.__file__ or ""))
            return module
        # From source and under a name of its own: an edit counts at once, and two projects may share a name.
        module = ModuleType(f"{name}_{digest(bytes(path))[:12]}")
        module.__file__, module.__package__ = str(path), name.rpartition(".")[0]
        sys.modules[module.__name__] = module
        _TABLE.follow(path)
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        _TABLE.follow(path)  # again, since it may have added to `sys.path`
        return module


class _Table:
    """Python keeps one module of a name for the whole process, whoever imported it and whatever its file has become.

    So projects that share a name take turns at `sys.modules`, and an edited module is taken out of it.
    """

    def __init__(self) -> None:
        self._sources: dict[Path, dict[str, bytes]] = {}  # by project, each file that it imports, as it was then
        self._aside: dict[Path, dict[str, ModuleType]] = {}
        self._owners: dict[object, Path] = {}  # of the files inside a project
        self._project: Path | None = None
        self._lock, self._import = threading.RLock(), builtins.__import__

    @contextmanager
    def turn_of(self, project: Path) -> Iterator[None]:
        with self._lock:
            if self._project != project:
                if self._project:
                    self._set_aside_for(project)
                    builtins.__import__ = self._import_in_turn  # for an import that stands inside a function
                sys.modules.update(self._aside.pop(project, {}))
                self._sources.setdefault(project, {})
                first = next((n for n, place in enumerate(sys.path) if Path(place) in self._sources), len(sys.path))
                sys.path[first:] = [str(project), *(place for place in sys.path[first:] if place != str(project))]
                self._project = project
            yield

    def follow(self, importer: Path) -> None:
        assert self._project
        for file in filter(is_own, [importer, *own_imports(importer)]):
            self._sources[self._project].setdefault(str(file), _source(file))
            if file.is_relative_to(self._project):
                self._owners[str(file)] = self._project
            with suppress(OSError):  # cached bytecode misses a second edit within one second
                if (cached := Path(cache_from_source(str(file)))).stat().st_mtime_ns <= file.stat().st_ctime_ns:
                    cached.unlink()

    def sources(self) -> dict[str, bytes]:
        assert self._project
        return dict(self._sources[self._project])

    def forget_edited(self) -> None:
        """All of the project's modules go if one was edited, since the others may hold what they took from it."""
        assert self._project
        sources = self._sources[self._project]
        if _edited(sources):
            for top in {top for top, file in _files() if file in sources}:
                _taken_out(top)
            sources.clear()
        importlib.invalidate_caches()

    def _set_aside_for(self, project: Path) -> None:
        """Another project's modules stay, unless this one has a module of the same name."""
        for top, file in _files():
            owner = self._owners.get(file, project)
            if owner != project and ((project / f"{top}.py").exists() or (project / top).is_dir()):
                self._aside.setdefault(owner, {}).update(_taken_out(top))

    def _import_in_turn(self, name: str, globals: Any = None, *rest: Any, **named: Any) -> Any:
        project = self._owners.get(globals.get("__file__")) if isinstance(globals, dict) else None
        with self.turn_of(project) if project else nullcontext():
            return self._import(name, globals, *rest, **named)


_TABLE = _Table()


def _files() -> list[tuple[str, object]]:
    """The file of each imported module, after the name of its topmost package."""
    modules = [(name, module) for name, module in list(sys.modules.items()) if name != "__main__"]
    return [(name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")) for name, module in modules]


def _taken_out(top: str) -> dict[str, ModuleType]:
    """A whole package goes, since it has its modules as attributes."""
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == top}


def _edited(sources: dict[str, bytes]) -> bool:
    return any(_source(Path(file)) != source for file, source in sources.items())


def _source(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes()
    return b""
