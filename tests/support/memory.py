"""A project's reasoning memory, through the Python handle."""

import json
from contextlib import asynccontextmanager


@asynccontextmanager
async def memory_of(project, clock=None):
    """A project must have a contract to be opened, so it gets a gateway."""
    project.gateway()
    async with project.open(clock=clock) as r:
        yield r.memory


def graph_of(memory):
    return json.loads(memory.export("graph"))


def contents(nodes):
    return [node["content"] for node in nodes]


def edges_of(graph):
    text = {node["id"]: node["content"] for node in graph["nodes"]}
    return [(text[r["source"]], r["type"], text[r["target"]]) for r in graph["relationships"]]
