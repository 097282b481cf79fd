"""The text, the explanation, the loaded file and each database all give what `predict` gives."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softwood
from softwood import effects_table, explain, export_text, load, save
from tests.reader import read_prediction
from tests.sample_models import outputs

FAMILIES = [
    ("CrispTree", {"max_leaf_nodes": 8, "pruning": None}),
    ("FuzzyTree", {"max_leaf_nodes": 8}),
    ("FuzzyTree", {"max_leaf_nodes": 12, "max_trees": None}),
    ("FuzzyTree", {"max_leaf_nodes": 12, "max_trees": None, "max_depth": 1}),
    ("FuzzyAdditive", {}),
    ("FuzzyForest", {"max_leaf_nodes": 6, "n_estimators": 2, "max_rounds": 2}),
]
# The number of classes, and a criterion that crisp trees and forests may lack.
TASKS = [
    (0, "squared_error"),
    (0, "poisson"),
    (0, "gamma"),
    (0, "quantile"),
    (2, "log_loss"),
    (3, "log_loss"),
    (3, "squared_error"),
]
TOWNS = ["Kyoto\u3000", "Kyoto", "İzmir", "izmir", "O'Fallon", "a\tb", "07", None]
SEEDS = range(len(FAMILIES) * len(TASKS))


def awkward_table(r, n_rows=200):
    table = pd.DataFrame(
        {
            'size "m²"': r.lognormal(size=n_rows) * 10.0 ** r.integers(-6, 7),
            "town": pd.Series(r.choice(np.array(TOWNS), n_rows), dtype=object),
            "grade": pd.Categorical.from_codes(r.integers(3, size=n_rows), [*"SML"], ordered=True),
            "pool": pd.array(r.random(n_rows) < 0.4, dtype="boolean"),
            "rooms": r.integers(1, 9, n_rows),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(r.integers(900, size=n_rows), "D"),
        }
    )
    codes = table.apply(lambda column: pd.factorize(column, sort=True)[0])
    first, second = (codes / codes.std() @ r.normal(size=(6, 2))).to_numpy(copy=True).T
    first -= first.mean()
    signal = (
        np.sin(first / first.std()) + (second > np.median(second)) + 0.1 * r.normal(size=n_rows)
    )
    return table.mask((r.random(table.shape) < 0.08) & (r.random(6) < 0.5)), signal


@cache
def random_fit(seed):
    """Each family with each task, on a table and weights of its own."""
    r = np.random.default_rng(seed)
    (family, parameters), (n_classes, criterion) = FAMILIES[seed % 6], TASKS[seed % 7]
    X, signal = awkward_table(r)
    model = getattr(softwood, family + ("Classifier" if n_classes else "Regressor"))(**parameters)
    if (
        family in ("FuzzyTree", "FuzzyAdditive")
        or criterion == "poisson"
        or (family[0] == "F" and not n_classes)
    ):
        model.set_params(criterion=criterion)
    y = pd.qcut(signal, n_classes, labels=False) if n_classes else np.exp(signal)
    weight = r.lognormal(size=len(X)) if r.random() < 0.5 else None
    return model.fit(X, y, weight), X, weight


@pytest.mark.parametrize("seed", SEEDS)
def test_text_explanation_and_file(seed, tmp_path):
    model, X, weight = random_fit(seed)
    expected = outputs(model, X).reshape(len(X), -1)
    classes = getattr(model, "classes_", np.array([])).tolist()
    assert model.get_n_leaves() > 1

    text, link = export_text(model, max_labels=None, digits=17), model.tree_.link.name
    read = [read_prediction(text, row, classes, link) for row in X[:40].to_dict("records")]
    # A table has at most 64 lines between two knots, which leaves this much of a curve's bend.
    assert_allclose(read, expected[:40], rtol=2e-4, atol=2e-5)

    result = explain(model, X, unit="probability" if classes else "prediction")
    total = (result.baseline + result.contributions.sum(axis=1)).reshape(len(X), -1)
    assert_allclose(total, expected[:, -total.shape[1] :], atol=1e-9)
    record = effects_table(model, X, sample_weight=weight, max_columns=1, max_pairs=0)[0]
    baselines = [value for name, value in record.items() if name.startswith("baseline")]
    assert_allclose(baselines, explain(model, X[:1]).baseline)

    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert_array_equal(outputs(loaded, X), outputs(model, X))
    assert export_text(loaded, max_labels=None, digits=17) == text


@pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgresql"], indirect=True)
def test_each_database(database):
    for model, X, _ in map(random_fit, SEEDS):
        database.assert_agrees(model, X)
