"""The user's own modules that a file imports, through any depth. They are found by reading, and none is run."""

import ast
import os
import site
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

_ANY = "?"  # a module whose name is only known as the code runs


def own_imports(file: Path) -> list[Path]:
    """In the order in which they are come to. An import counts wherever it stands, also inside a function."""
    found = {file: None} if is_own(file) else {}
    waiting = list(found)
    while waiting:
        importer = waiting.pop(0)
        tree = parsed(importer)
        for level, name in _imported(tree) if tree else ():
            for path in _files(importer, level, name):
                if path not in found and is_own(path):
                    found[path] = None
                    waiting.append(path)
    return list(found)[1:]


def is_own(path: Path) -> bool:
    """Whether it is source that is no part of Python, of Reactor or of an installed package."""
    installed = {"site-packages", "dist-packages"}.intersection(path.parts) or str(path).startswith(_libraries())
    return path.suffix == ".py" and not installed


def parsed(file: Path) -> ast.Module | None:
    try:
        return _tree(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None


@lru_cache(maxsize=512)
def _tree(source: bytes) -> ast.Module:
    return ast.parse(source)


@lru_cache(maxsize=512)
def _imported(tree: ast.Module) -> list[tuple[int, str]]:
    """Each name with its number of leading dots. In `from a import b`, `b` may be a module."""
    found: list[tuple[int, str]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            found += [(node.level, ".".join(filter(None, [node.module, alias.name]))) for alias in node.names]
        elif isinstance(node, ast.Call) and _is_import(node.func):
            name = node.args[0].value if node.args and isinstance(node.args[0], ast.Constant) else None
            found.append((0, name if isinstance(name, str) and name[:1].isidentifier() else _ANY))
    return found


def _is_import(called: ast.expr) -> bool:
    return (getattr(called, "attr", None) or getattr(called, "id", None)) in ("import_module", "__import__")


def _files(importer: Path, level: int, name: str) -> Iterator[Path]:
    """The module's file, after those of the packages that hold it."""
    if name == _ANY:
        yield from _all_below(importer.parent)
        return
    places: list[str] | None = None
    if level:
        package = importer.parents[min(level, len(importer.parents)) - 1]
        places = [str(package)]
        yield from package.glob("__init__.py")
    for step in name.split("."):
        if step == "*":  # `__all__` may name any of the package's modules
            yield from (path for place in places or () for path in sorted(Path(place).glob("*.py")))
            return
        spec = _spec(step, places)
        if spec and spec.origin:
            yield Path(spec.origin)
        # A package needs no `__init__.py`.
        below = [str(Path(place, step)) for place in places or ()]
        places = list(spec.submodule_search_locations or ()) if spec and places is None else below


def _spec(name: str, places: list[str] | None) -> ModuleSpec | None:
    with suppress(ImportError, ValueError):
        return find_spec(name) if places is None else PathFinder.find_spec(name, places)
    return None


def _all_below(folder: Path) -> Iterator[Path]:
    for place, folders, files in os.walk(folder):
        folders[:] = sorted(f for f in folders if f.isidentifier() and not Path(place, f, "pyvenv.cfg").exists())
        yield from (Path(place, name) for name in sorted(files))


@cache
def _libraries() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), str(Path(__file__).parents[1])]
    return tuple(folder + os.sep for folder in folders)
