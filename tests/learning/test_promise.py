"""The promise, on seeded streams of made-up vectors: clusters, of which the model's answer may drift or waver."""

import numpy as np
import pytest

from reactor.learning.index import Index
from reactor.learning.rehearsal import Known, rehearse
from reactor.learning.tally import agreement

LENGTH, CLASSES, TARGET = 2000, 12, 0.9


def stream(seed, spread=0.8, noise=0.0, drifts=False, grows=False):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(CLASSES, 16))
    for place in range(LENGTH):
        is_late = place >= LENGTH // 2
        kind = random.integers(CLASSES // 2 if grows and not is_late else CLASSES)
        vector = (centres[kind] + random.normal(scale=spread, size=16)).astype(np.float32)
        label = random.integers(CLASSES) if random.random() < noise else kind + (drifts and is_late and kind % 2)
        yield Known(f"{seed}/{place}", str(place), vector / np.linalg.norm(vector), (str(label),))


@pytest.mark.parametrize(
    ("options", "least_saved"),
    [
        ({}, 0.7),
        ({"spread": 1.6}, 0.1),
        ({"noise": 0.25}, 0.1),
        ({"noise": 1}, 0),
        ({"drifts": True}, 0.3),
        ({"grows": True}, 0.6),
    ],
    ids=["plain", "hard", "inconsistent", "random", "drift", "new classes"],
)
def test_it_is_kept(options, least_saved):
    tally, wrong = rehearse(stream(1, **options), TARGET, 8)
    share, (estimate, low, _) = 1 - len(wrong) / LENGTH, agreement(tally)
    assert share >= TARGET
    assert low <= share == pytest.approx(estimate, abs=0.04)
    assert tally.learned >= least_saved * LENGTH


def test_the_index_holds_the_latest_and_finds_the_nearest():
    random, index, held = np.random.default_rng(2), Index(20), {}
    for _ in range(300):
        name, vector = int(random.integers(40)), random.normal(size=8).astype(np.float32)
        held.pop(name, None)
        if random.random() < 0.2:
            index.drop(name)
        else:
            index.put(name, name, vector)
            held = dict([*held.items(), (name, vector)][-20:])
        assert [near.case for near in index.nearest(vector, 5)] == sorted(held, key=lambda n: -held[n] @ vector)[:5]
