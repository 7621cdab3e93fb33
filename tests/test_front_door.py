"""Tests use Reactor as its users do, or test a pure rule, so that its insides can change under them."""

import ast
import re
from importlib import import_module

import pytest
from support.project import ROOT

TESTS = ROOT / "tests"
PURE = ("reactor.core.", "reactor.dataflow.")
PUBLIC = {f"{home}.{name}" for home in ("reactor", "reactor.workflows") for name in import_module(home).__all__}
PUBLIC |= {"reactor", "reactor.workflows", "reactor.__version__"}
PACKAGES = "|".join(path.name for path in (ROOT / "reactor").iterdir() if (path / "__init__.py").exists())

EXCUSED = {
    "support/asking.py": "It is the command line, without the cost of a process.",
    "support/forks.py": "It loads every module ahead of the commands, and uses none.",
    "support/internals.py": "No setting shortens a limit, counts a search's steps or replaces a model or compiler.",
    "inspector/test_inspector.py": "It holds a table in the middle of its layout, and compares filters with no page.",
    "inspector/test_judging.py": "It needs the queue's own sample, and a producer that is large at eleven items.",
    "learning/conftest.py": "It fetches the very files of the embedding model that Reactor would.",
    "learning/test_promise.py": "Its streams are thousands of made-up vectors, which no text would give.",
    "learning/test_settings.py": "It reads what each of many spellings compiles to, which no command shows.",
    "sources/test_servers.py": "It kills a mail server between two fetches, and has loopback stand for a network.",
    "mcp/test_mcp.py": "It plays a dependency that alters a tool's description from inside the server.",
    "memory/test_memory_work.py": "It counts the instructions of a query apart from those of opening the ledger.",
    "memory/test_notation.py": "Each of its 4,000 texts would need a ledger of its own.",
    "models/test_local_model.py": "No command converts a given checkpoint, or gives out the server's address and key.",
    "tools/test_workspace.py": "A test may not put a project in /usr, and 150 sessions would take minutes.",
}


def private(source):
    """What it imports, patches by name or has a program in a string import. Benchmarks are free to look inside."""
    names = set()
    for part in ast.walk(ast.parse(source)):
        match part:
            case ast.Import(aliases):
                names |= {alias.name for alias in aliases}
            case ast.ImportFrom(module, aliases):
                names |= {f"{module}.{alias.name}" for alias in aliases}
            case ast.Constant(str(text)):
                names |= set(re.findall(rf"\breactor\.(?:{PACKAGES})\b[\w.]*", text))
    ours = {name for name in names if name.partition(".")[0] in ("reactor", "benchmarks")}
    return {name for name in ours - PUBLIC if not name.startswith(PURE)}


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("from reactor import reactor, Clock; from reactor.workflows import Engine", False),
        ("from reactor.dataflow.cel import Expression; write('reactor.yml')", False),
        ("from reactor import ledger", True),
        ("from reactor.workflows import moves", True),
        ("def f():\n    import reactor.engine.engine", True),
        ("patch(f'reactor.targets.{name}')", True),
        ("run('from reactor.cli.main import main')", True),
    ],
)
def test_each_way_in_is_seen(source, found):
    assert bool(private(source)) == found


def test_only_the_excused_use_a_private_module():
    files = {file.relative_to(TESTS).as_posix(): file for file in TESTS.rglob("*.py") if str(file) != __file__}
    found = {name: private(file.read_text()) for name, file in files.items() if not name.startswith("benchmarks/")}
    assert {name: used for name, used in found.items() if used and name not in EXCUSED} == {}
    assert [name for name in EXCUSED if not found.get(name)] == []


def test_the_folders_mirror_the_packages():
    folders = {file.parent.name for file in TESTS.glob("*/test_*.py")}
    assert folders <= set(PACKAGES.split("|"))
