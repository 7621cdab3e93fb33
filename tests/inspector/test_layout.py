"""Where the inspector puts the boxes and edges of a graph."""

import itertools
import random

import pytest
from support.asking import recording


@pytest.mark.parametrize("seed", range(30))
async def test_no_box_is_overlapped_or_crossed_and_edges_run_forward(project, tmp_path, seed):
    chance = random.Random(seed)
    names = [f"n{number}" for number in range(chance.randint(1, 30))]
    edges = [pair for pair in itertools.combinations(names, 2) if chance.random() < 0.12]
    for name in names:
        project.node(name, requires=[f"`{a}`" for a, b in edges if b == name], maintains=["`v` = `1`"])
    async with project.open(offline=True):
        pass
    shape = recording(project.state, tmp_path / "page.html")["plans"][-1]["shape"]
    boxes = {node["node"]: node["place"] for node in shape["nodes"]}
    routes = {(edge["from"], edge["to"]): edge["route"] for edge in shape["edges"]}
    assert (boxes.keys(), routes.keys()) == (set(names), set(edges))
    for (layer, across), (other_layer, other) in itertools.combinations(boxes.values(), 2):
        assert layer != other_layer or abs(across - other) > 0.99
    for (producer, subscriber), route in routes.items():
        assert (route[0], route[-1]) == (boxes[producer], boxes[subscriber])
        assert [layer for layer, _ in route] == list(range(route[0][0], route[-1][0] + 1))
        for layer, lane in route[1:-1]:
            assert all(abs(lane - across) > 0.5 for at, across in boxes.values() if at == layer)
