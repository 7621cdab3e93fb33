"""A project's reasoning memory with no engine running, as the commands use it."""

import json

from reactor.memory.memory import Memory
from reactor.project.project import Project


def memory_of(project, clock=None, **options):
    return Memory(Project(project.folder), clock=clock, **options)


def graph_of(memory):
    return json.loads(memory.export("graph"))


def contents(nodes):
    return [node["content"] for node in nodes]


def edges_of(graph):
    text = {node["id"]: node["content"] for node in graph["nodes"]}
    return [(text[r["source"]], r["type"], text[r["target"]]) for r in graph["relationships"]]
