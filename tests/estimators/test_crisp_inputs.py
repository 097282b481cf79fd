"""Awkward inputs, through the crisp trees and through dual bagging around them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor
from softwood.estimators.dual_bagging import DualBaggingWrapper
from softwood.stages.crisp import fitting

MODELS = {
    "regressor": CrispTreeRegressor(),
    "classifier": CrispTreeClassifier(),
    "smoothed": CrispTreeClassifier(criterion="entropy", threshold="smoothed"),
    "bootstrap": CrispTreeRegressor(threshold="bootstrap", max_leaf_nodes=5),
    "dual regressor": DualBaggingWrapper(CrispTreeRegressor(pruning=None)),
    "dual classifier": DualBaggingWrapper(CrispTreeClassifier(pruning=None)),
}

GENERATOR = np.random.default_rng(0)
X, NEW = np.split(GENERATOR.integers(30, size=(200, 3)).astype(float), [80])
Y = np.digitize(X[:, 0] + X[:, 1] / 2 + GENERATOR.normal(0, 4, 80), [17, 27])


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def outputs(model, rows):
    return model.predict_proba(rows) if is_classifier(model) else model.predict(rows)


def refitted(model, *arguments, on=NEW):
    return outputs(clone(model).fit(*arguments), on)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (3e306, 0), (1, 1.7e9), (0.1, -5)])
def test_the_unit_of_a_column_changes_nothing(model, scale, shift):
    found = refitted(model, X * scale + shift, Y, on=NEW * scale + shift)
    assert_allclose(found, refitted(model, X, Y), atol=1e-5)


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1, 1e8), (-1e300, 0), (1e-300, 0)])
@pytest.mark.parametrize("name", ["regressor", "bootstrap", "dual regressor"])
def test_the_unit_of_the_target_changes_nothing(name, scale, shift):
    found = (refitted(MODELS[name], X, Y * scale + shift) - shift) / scale
    assert_allclose(found, refitted(MODELS[name], X, Y), atol=1e-6)


@pytest.mark.parametrize("seed", range(2))
def test_whole_weights_are_repeated_rows_in_any_order(model, seed):
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(np.where(generator.random(X.shape) < 0.1, np.nan, X), columns=list("abc"))
    table["d"] = generator.choice(list("uvwxyz"), len(X))
    weight = generator.integers(4, size=len(X))
    rows = generator.permutation(np.arange(len(X)).repeat(weight))
    repeated = refitted(model, table.iloc[rows], Y[rows], on=table)
    assert_allclose(refitted(model, table, Y, weight, on=table), repeated, atol=1e-9)


def test_the_scale_of_fractional_weights_changes_nothing(model):
    weight = np.random.default_rng(0).lognormal(0, 3, len(X))
    found = refitted(model, X, Y, weight / weight.sum())
    assert_allclose(found, refitted(model, X, Y, weight * 1e6), atol=1e-9)


def test_one_wild_value_leaves_its_column_usable(model):
    wild = X.copy()
    wild[0, 0], wild[1, 1] = 1e12, -9999
    truth = np.digitize(NEW[:, 0] + NEW[:, 1] / 2, [17, 27])
    assert clone(model).fit(wild, Y).score(NEW, truth) > model.fit(X, Y).score(NEW, truth) - 0.1


def test_a_far_row_gets_a_value_within_range(model):
    found = refitted(model, X, Y, on=[[1.7e308, -1.7e308, 0], [-1e300, 1e300, np.nan]])
    assert ((found >= 0) & (found <= 2)).all()


@pytest.mark.parametrize("name", ["classifier", "dual classifier"])
def test_the_names_of_the_classes_change_nothing(name):
    named = refitted(MODELS[name], X, np.array(["z", "y", "x"])[Y])
    assert_allclose(named[:, ::-1], refitted(MODELS[name], X, Y), atol=1e-12)


def test_missingness_alone_is_a_signal(model):
    rows, y = [[0], [0], [0], [np.nan], [np.nan]], [0, 0, 0, 1, 1]
    assert_array_equal(model.fit(rows, y).predict(rows), y)


def test_empty_and_constant_columns_change_nothing(model):
    def padded(rows):
        return np.column_stack([np.full(len(rows), np.nan), rows, np.ones(len(rows))])

    assert_allclose(refitted(model, padded(X), Y, on=padded(NEW)), refitted(model, X, Y))


def test_more_columns_than_rows_some_of_them_twice(model):
    wide = np.tile(np.random.default_rng(0).random((30, 200)), 2)
    y = np.arange(30) % 2
    wide[:, [7, 207]] += 3 * y[:, None]
    assert model.fit(wide, y).score(wide, y) > 0.95


def test_identifiers_are_not_chosen(model):
    table = pd.DataFrame({"id": [f"row {row}" for row in range(120)], "x": NEW[:, 0]})
    y = NEW[:, 0] + NEW[:, 1] > 30
    assert_array_equal(model.fit(table, y, 1 + np.arange(120) % 3).feature_importances_, [0, 1])


def test_every_kind_of_table_gives_one_result(model):
    labels = [None if value < 3 else "lo" if value < 15 else "hi" for value in X[:, 0]]
    counts = [None if value < 3 else int(value) for value in X[:, 1]]
    plain = pd.DataFrame({"label": labels, "count": counts})
    expected = refitted(model, plain, Y, on=plain)
    typed = plain.astype({"label": pd.CategoricalDtype(["lo", "unused", "hi"]), "count": "Int64"})
    for table in (typed, pl.DataFrame({"label": labels, "count": counts})):
        assert_allclose(refitted(model, table, Y, on=table), expected)
    assert_allclose(refitted(model, plain, Y, on=typed), expected)
    with pytest.raises(ValueError, match=r"'label'.*'Lo '.*'lo'"):
        refitted(model, plain, Y, on=plain.replace("lo", "Lo "))


def test_sparse_and_read_only_arrays_are_read_and_left_alone(model):
    frozen, target, weight = X.copy(), Y.astype(float), np.ones(len(X))
    frozen.flags.writeable = target.flags.writeable = weight.flags.writeable = False
    found = refitted(model, sparse.csc_array(X), Y, on=sparse.csr_array(NEW))
    assert_allclose(refitted(model, frozen, target, weight), found)


@pytest.mark.parametrize("y", [[1], [1, 1, 1], [0, 0, 0, 0, 0, 0, 1]], ids=str)
def test_too_few_rows_or_classes_give_a_small_tree(model, y):
    rows = np.arange(len(y))[:, None]
    assert model.fit(rows, y).get_n_leaves() <= 2
    assert round(model.predict(rows)[0]) == y[0]


def test_a_row_alone_gets_what_it_gets_in_a_batch(model):
    model.fit(X, Y)
    assert_array_equal([outputs(model, row[None])[0] for row in NEW[:20]], outputs(model, NEW)[:20])


def test_a_tree_five_thousand_levels_deep():
    rows, y = np.arange(5001.0)[:, None], np.arange(5001) % 2
    model = DualBaggingWrapper(CrispTreeClassifier(pruning=None), noise=1e-5).fit(rows, y)
    model = pickle.loads(pickle.dumps(model))
    assert model.get_depth() == 5000
    assert_array_equal(model.predict(rows[::499]), y[::499])
    assert_array_equal(model.estimator_.predict(rows), y)


def held_out_errors(model):
    return (
        model.noise_path_.error if hasattr(model, "noise_") else model.pruning_path_.pruning_error
    )


@pytest.mark.parametrize("name", ["regressor", "dual classifier"])
class TestFolds:
    @pytest.mark.parametrize(
        "cv", [4, GroupKFold(3), LeaveOneGroupOut(), TimeSeriesSplit(3)], ids=str
    )
    def test_a_splitter_gives_what_its_indices_give(self, name, cv):
        groups = None if isinstance(cv, TimeSeriesSplit) else np.arange(len(X)) % 4
        weight = np.arange(len(X)) % 3
        indices = list((GroupKFold(4) if cv == 4 else cv).split(X, Y, groups))
        found, expected = (
            held_out_errors(clone(MODELS[name]).set_params(cv=way).fit(X, Y, weight, groups=groups))
            for way in (cv, indices)
        )
        assert_allclose(found, expected)
        assert not np.allclose(found, held_out_errors(clone(MODELS[name]).fit(X, Y, weight)))

    def test_a_pipeline_routes_weights_and_the_validation_set(self, name):
        weight, validation = 1 + np.arange(50) % 3, {"X_val": X[50:], "y_val": Y[50:]}
        direct = clone(MODELS[name]).fit(X[:50], Y[:50], weight, **validation)
        with sklearn.config_context(enable_metadata_routing=True):
            scaler = StandardScaler().set_fit_request(sample_weight=False)
            last = clone(MODELS[name]).set_fit_request(sample_weight=True, X_val=True, y_val=True)
            pipeline = Pipeline([("scale", scaler), ("model", last)], transform_input=["X_val"])
            pipeline.fit(X[:50], Y[:50], sample_weight=weight, **validation)
        assert_allclose(held_out_errors(pipeline[-1]), held_out_errors(direct))
        assert_allclose(outputs(pipeline, NEW), outputs(direct, NEW), atol=1e-9)


def test_an_interrupt_leaves_the_model_as_it_was(model, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    fitted = clone(model).fit(X, Y)
    before = outputs(fitted, NEW)
    monkeypatch.setattr(fitting, "training_errors", interrupt)
    for estimator in (model, fitted):
        with pytest.raises(KeyboardInterrupt):
            estimator.fit(X[:, :2], Y + 1)
    assert_array_equal(outputs(fitted, NEW), before)
    with pytest.raises(NotFittedError):
        model.predict(NEW)
