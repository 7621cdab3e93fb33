"""Loading a `module:function`, so that the code which runs is the code on disk that was fingerprinted."""

import importlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any

from reactor.bodies.calling import describe_error
from reactor.bodies.imports import is_own, own_imports
from reactor.core.errors import ReactorError, suggest
from reactor.core.jsonvalue import digest

# Python keeps one module of a name for the whole process, whatever its file has since become.
_followed: dict[Path, bytes] = {}  # each file that a loaded function imports, as it was then
_projects: set[str] = set()


class Modules:
    """Looks in the project's folder first."""

    def __init__(self, project: Path) -> None:
        self._project = project.resolve()
        self._loaded: dict[str, ModuleType] = {}

    def function(self, reference: str) -> Callable[[Any], Any]:
        name, _, attribute = reference.partition(":")
        if not name or not attribute:
            raise ReactorError(f"`{reference}` does not name a function. Write `module:function`.")
        try:
            self._forget_other_projects()
            module = self._loaded.get(name) or self._loaded.setdefault(name, self._load(name.removesuffix(".py")))
        except (Exception, SystemExit) as error:
            raise ReactorError(
                f"cannot load the module `{name}`: {describe_error(error)}. Put it beside the contracts."
            ) from None
        function: Callable[[Any], Any] | None = getattr(module, attribute, None)
        if not callable(function):
            known = (name for name, value in vars(module).items() if inspect.isfunction(value))
            raise ReactorError(f"the module `{name}` has no function `{attribute}`. {suggest(attribute, known)}")
        return function

    def _forget_other_projects(self) -> None:
        """Two projects may each have a `helpers.py`. What one has imported by now, it keeps."""
        own = str(self._project)
        if own not in _projects or [place for place in sys.path if place in _projects][:1] != [own]:
            others = [Path(place) for place in _projects - {own}]
            _forget(lambda name, file: any(_is_at(name, file, other) for other in others) and file in _followed)
            first = next((n for n, place in enumerate(sys.path) if place in _projects), len(sys.path))
            _projects.add(own)
            sys.path[first:] = [own, *(place for place in sys.path[first:] if place != own)]

    def _load(self, name: str) -> ModuleType:
        if any(_source(file) != source for file, source in _followed.items()):
            _forget(lambda _, file: file in _followed)
            _followed.clear()
        importlib.invalidate_caches()
        path = self._project / (name.replace(".", "/") + ".py")
        if not path.is_file():
            module = importlib.import_module(name)
            _follow(Path(module.__file__ or ""))
            return module
        # From source and under a name of its own: an edit counts at once, and two projects may share a name.
        module = ModuleType(f"{name}_{digest(bytes(path))[:12]}")
        module.__file__, module.__package__ = str(path), name.rpartition(".")[0]
        sys.modules[module.__name__] = module
        _follow(path)
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        _follow(path)  # again, since it may have added to `sys.path`
        return module


def _follow(importer: Path) -> None:
    for file in filter(is_own, [importer, *own_imports(importer)]):
        _followed.setdefault(file, _source(file))
        with suppress(OSError):  # cached bytecode misses a second edit within one second
            if (cached := Path(cache_from_source(str(file)))).stat().st_mtime_ns <= file.stat().st_ctime_ns:
                cached.unlink()


def _forget(is_meant: Callable[[str, Path], bool]) -> None:
    """With each module goes the package that holds it, which would still have it as an attribute."""
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    tops = {
        name.partition(".")[0] for name, file in files.items() if isinstance(file, str) and is_meant(name, Path(file))
    }
    for name in files:
        if name.partition(".")[0] in tops - {"__main__"}:
            del sys.modules[name]


def _is_at(name: str, file: Path, project: Path) -> bool:
    return file.is_relative_to(project / name.partition(".")[0]) or file == project / f"{name}.py"


def _source(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes()
    return b""
