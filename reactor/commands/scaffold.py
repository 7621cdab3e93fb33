"""`reactor init`: a project that runs at once, with no model, or a copy of one of the examples."""

from pathlib import Path

from reactor.core.errors import ReactorError, UsageError, suggest
from reactor.core.jsonvalue import Object

_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, and a checkout beside it.
_EXAMPLES = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent / "examples"
_MADE_BY_A_RUN = (".reactor", ".env", "__pycache__", "out")
_FILES = {
    "inbox.prose.md": """\
---
name: inbox
kind: gateway
---

### Goal

The messages that have come in.

### Maintains

#### items

- keyed by `id`
- `id` (string)
- `body` (string)
- immaterial: `received_at`
""",
    "digest.prose.md": """\
---
name: digest
kind: responsibility
---

### Goal

Someone back from a day away sees at a glance what came in.

### Requires

- `items` from `inbox`

### Maintains

- `count` = `size(inputs["inbox.items"])`
- `messages` = `values(inputs["inbox.items"]).map(message, message.body)`
""",
    "reactor.yml": """\
state:
  dir: ./.reactor

# With no provider here, a key in the environment picks one. With no key, the embedded model runs.
# model: {provider: openrouter, render_model: google/gemini-3.5-flash}

gateways:
  - node: inbox
    connector:
      type: static
      items:
        - {id: m1, body: The printer on floor 2 is out of toner.}
        - {id: m2, body: Friday's release has moved to Monday.}
""",
    ".gitignore": ".reactor/\n.env\n",
    "README.md": """\
# A Reactor project

```sh
reactor run
reactor show digest
echo '{"id": "m3", "body": "Lunch is here."}' | reactor ingest inbox -
reactor replay
```

Code computes every field of `digest`, so no model is called. To have one write a field, add this line
under Maintains in `digest.prose.md`, and run again:

```markdown
- `summary` (string): one sentence on what came in
```

Commit `reactor.lock`: with it, a clone compiles with no model.
""",
}


def scaffold(folder: Path, force: bool, example: str | None = None) -> Object:
    """Writes nothing into a folder that holds anything, unless forced."""
    files = {name: text.encode() for name, text in _FILES.items()} if example is None else _files_of(example)
    found: Object = {"dir": str(folder.resolve()), "written": [], "skipped": []}
    try:
        entries = sorted(p.name for p in folder.iterdir() if p.name not in (".git", ".venv")) if folder.exists() else []
        if entries and not force:
            clashes = [name for name in files if (folder / name).exists()]
            return found | {
                "status": "exists" if clashes else "non-empty",
                "skipped": clashes,
                "existingEntries": entries,
            }
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    except OSError as error:
        raise ReactorError(f"Cannot start a project in {folder}: {error.strerror}. Choose a writable folder.") from None
    return found | {"status": "scaffolded", "written": list(files)}


def examples() -> list[str]:
    return sorted(path.parent.name for path in _EXAMPLES.glob("*/reactor.yml"))


def _files_of(example: str) -> dict[str, bytes]:
    if example not in (names := examples()):
        raise UsageError(f"There is no example `{example}`. {suggest(example, names)}")
    root = _EXAMPLES / example
    paths = sorted(path.relative_to(root) for path in root.rglob("*") if path.is_file())
    files = {str(path): (root / path).read_bytes() for path in paths if set(path.parts).isdisjoint(_MADE_BY_A_RUN)}
    return files | {".gitignore": "".join(f"{name}\n" for name in _MADE_BY_A_RUN).encode()}
