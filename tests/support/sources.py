"""A gateway called `feed`, its sources, and the files that they watch."""

import json
import os
import time

KEYED = ["#### items", "keyed by `id`"]


def connect(project, *connectors, **config):
    named = [{"node": "feed", "source_id": c.pop("source_id", None), "connector": c} for c in connectors]
    project.configure(gateways=named, **config)


def put(project, name, content):
    """A file that has long been still, so that no test waits for it."""
    path = project.write(name, content if isinstance(content, str) else json.dumps(content))
    age(path)
    return path


def age(path):
    for aged in (path, path.parent, path.parent.parent):
        if aged.exists():
            os.utime(aged, (time.time() - 100, time.time() - 100))


def drop(*paths):
    for path in paths:
        path.unlink()
        age(path)


def keys(project):
    return sorted(project.show("feed")["items"])


def source(project):
    return project.cli("status", "--json").json["sources"][0]


def rows(*values):
    return [{"id": key, "v": v} for key, v in values]
