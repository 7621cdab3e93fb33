"""The fingerprint of a Python render: the code of its module and of the user's own modules that this imports, its
defaults and its plain closure values.

Comments, formatting and the file's location don't count. Nor does state that the function itself
adds to, such as a list of calls: it would move the fingerprint at every start.
"""

import ast
import functools
import inspect
import os
import site
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path, PurePath
from re import Pattern
from types import CodeType, FunctionType, MethodType

from reactor.core.jsonvalue import Json, digest, fingerprint

_ANY = "?"  # a module whose name is only known as the code runs
_PLAIN = (type(None), int, float, complex, str, bytes, range, Decimal, Fraction, date, time, timedelta, Enum)
_MUTATORS = {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "pop", "popleft"}
_MUTATORS |= {"popitem", "remove", "discard", "clear"}


def code_fingerprint(function: object) -> str:
    return fingerprint(_describe(function, ()))


def own_imports(file: Path) -> list[Path]:
    """The user's own modules that a file imports, through any depth, in the order in which they are come to.

    They are found by reading, and none is run. An import counts wherever it stands, also inside a function.
    """
    found = {file: None} if is_own(file) else {}
    waiting = list(found)
    while waiting:
        importer = waiting.pop(0)
        tree = _parsed(importer)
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


def _parsed(file: Path) -> ast.Module | None:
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
    for part in name.split("."):
        if part == "*":  # `__all__` may name any of the package's modules
            yield from (path for place in places or () for path in sorted(Path(place).glob("*.py")))
            return
        spec = _spec(part, places)
        if spec and spec.origin:
            yield Path(spec.origin)
        # A package needs no `__init__.py`.
        below = [str(Path(place, part)) for place in places or ()]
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


def _describe(value: object, within: tuple[int, ...]) -> Json:
    if isinstance(value, (*_PLAIN, PurePath, Pattern)):
        return ascii(value)
    if id(value) in within or len(within) > 16:
        return "…"
    inner = functools.partial(_describe, within=(*within, id(value)))
    if isinstance(value, list | tuple):
        return [inner(element) for element in value]
    if isinstance(value, set | frozenset):
        return sorted(fingerprint(inner(element)) for element in value)
    if isinstance(value, dict):
        return [[inner(key), inner(member)] for key, member in value.items()]
    if isinstance(value, functools.partial):
        code = getattr(value.func, "__code__", None)
        given = dict(zip(code.co_varnames if code else map(str, range(99)), value.args, strict=False))
        return [inner(value.func), inner(_settled(given | value.keywords, code))]
    if isinstance(value, MethodType):
        state = _settled(getattr(value.__self__, "__dict__", {}), value.__func__.__code__, whole_module=True)
        return [inner(value.__func__), inner(state)]
    if isinstance(value, FunctionType):
        return [_code(value.__code__), inner(_settled(_captured(value), value.__code__))]
    if isinstance(call := getattr(value, "__call__", None), MethodType):  # noqa: B004
        return inner(call)
    if is_dataclass(value) and not isinstance(value, type):
        return [inner(getattr(value, field.name, None)) for field in fields(value)]
    wrapped = getattr(value, "__wrapped__", None)
    return inner(wrapped) if wrapped else getattr(value, "__qualname__", type(value).__qualname__)


def _captured(function: FunctionType) -> dict[str, object]:
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    captured = {p.name: p.default for p in parameters if p.default is not p.empty}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            captured[name] = cell.cell_contents
        except ValueError:  # not yet assigned
            continue
    return captured


def _settled(values: dict[str, object], code: CodeType | None, whole_module: bool = False) -> dict[str, object]:
    """`values` without those that the code changes as it runs."""
    if code is None:
        return values
    tree = _parsed(Path(code.co_filename))
    scopes = _definitions(tree, code) if tree else []
    if tree and whole_module:
        scopes = [n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
        scopes = [scope for scope in scopes if getattr(scope, "name", "") not in ("__init__", "__post_init__")]
    changed = {name for scope in scopes for name in _mutated(scope)}
    if not scopes and _MUTATORS & set(code.co_names):  # no source to read
        changed = {name for name, value in values.items() if isinstance(value, list | dict | set)}
    return {name: value for name, value in sorted(values.items()) if name not in changed}


def _mutated(scope: ast.AST) -> Iterator[str]:
    for node in ast.walk(scope):
        target: ast.AST | None = None
        if isinstance(node, ast.Nonlocal):
            yield from node.names
        elif isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            target = node
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _MUTATORS:
            target = node.func.value
        while isinstance(target, ast.Subscript | ast.Attribute):
            if isinstance(target, ast.Attribute):
                yield target.attr
            target = target.value
        if isinstance(target, ast.Name):
            yield target.id


def _code(code: CodeType) -> Json:
    tree = _parsed(Path(code.co_filename))
    definitions = _definitions(tree, code) if tree else []
    trees = map(_parsed, own_imports(Path(code.co_filename)))
    imported = [_module_digest(module) if module else "" for module in trees]
    if tree and len(definitions) == 1:
        return [_module_digest(tree), ast.unparse(definitions[0]), *imported]
    # Typed at a prompt, or one of several lambdas on a line. Bytecode differs between Python versions.
    return [_module_digest(tree) if tree else "", _bytecode(code), *imported]


def _bytecode(code: CodeType) -> Json:
    constants = [_bytecode(c) if isinstance(c, CodeType) else _describe(c, ()) for c in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]


def _definitions(tree: ast.Module, code: CodeType) -> list[ast.AST]:
    return _by_line(tree).get((code.co_firstlineno, code.co_name), [])


@lru_cache(maxsize=512)
def _module_digest(tree: ast.Module) -> str:
    return digest(ast.unparse(tree).encode(errors="backslashreplace"))


@lru_cache(maxsize=64)
def _by_line(tree: ast.Module) -> dict[tuple[int, str], list[ast.AST]]:
    found: dict[tuple[int, str], list[ast.AST]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            found.setdefault((node.lineno, "<lambda>"), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = min(part.lineno for part in [node, *node.decorator_list])
            found.setdefault((first, node.name), []).append(node)
    return found
