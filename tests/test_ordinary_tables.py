"""A quick part of `benchmarks/ordinary.py`: no default fit is far too small or too large."""

import re

import ordinary
import pytest

TABLES = [ordinary.draw_table(seed) for seed in range(1000, 1040)]
SMALL_TABLES = [table for table in TABLES if len(table.y) <= 2000]


def test_the_models_are_near_the_truth_and_their_intervals_cover():
    failures = [
        (name, table.about, verdict)
        for table in SMALL_TABLES
        for peers in [ordinary.peer_errors(table)]
        for name in ordinary.MODELS
        if (verdict := ordinary.judge(name, table, peers)) and not verdict.passes
    ]
    # Noise can look like an effect. The aim is two tables in 300, and these are about 150 fits.
    assert failures[1:] == []


@pytest.mark.parametrize(
    ("parameters", "shape"),
    [({"max_leaf_nodes": 1}, "one x 1.5"), ({"pruning": None}, "none x")],
    ids=["too small", "too large"],
)
def test_the_judge_fails_a_bad_fit(parameters, shape, monkeypatch):
    monkeypatch.setitem(ordinary.MODELS, "crisp", ("CrispTree", parameters))
    tables = map(ordinary.draw_table, range(5000))
    table = next(one for one in tables if re.search(f"2000.*numbers.*{shape}.*normal", one.about))
    assert not ordinary.judge("crisp", table, ordinary.peer_errors(table)).passes
