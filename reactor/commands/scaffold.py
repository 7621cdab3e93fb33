"""`reactor init`: a project that runs at once, with no model."""

from pathlib import Path

from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object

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


def scaffold(folder: Path, force: bool) -> Object:
    """Writes nothing into a folder that holds anything, unless forced."""
    found: Object = {"dir": str(folder.resolve()), "written": [], "skipped": []}
    try:
        entries = sorted(p.name for p in folder.iterdir() if p.name not in (".git", ".venv")) if folder.exists() else []
        if entries and not force:
            clashes = [name for name in _FILES if name in entries]
            return found | {
                "status": "exists" if clashes else "non-empty",
                "skipped": clashes,
                "existingEntries": entries,
            }
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in _FILES.items():
            (folder / name).write_text(content, encoding="utf-8")
    except OSError as error:
        raise ReactorError(f"Cannot start a project in {folder}: {error.strerror}. Choose a writable folder.") from None
    return found | {"status": "scaffolded", "written": list(_FILES)}
