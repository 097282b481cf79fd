"""At noise zero, a converted tree is scikit-learn's, to the last bit of its inputs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

from softwood.dual.trees import convert
from softwood.estimators.dual_bagging import DualBaggingWrapper
from softwood.propagation import prediction


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(),
        DecisionTreeClassifier(max_leaf_nodes=20, class_weight="balanced"),
        ExtraTreeRegressor(),
        RandomForestRegressor(5),
        RandomForestClassifier(5),
        ExtraTreesRegressor(5),
    ],
    ids=repr,
)
def test_predicts_the_same_on_missing_values_and_on_either_side_of_every_threshold(model):
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(100, 1)) * 1000, generator.integers(3, size=(100, 2))
    X[::7], y[::7] = np.nan, 3
    model.set_params(random_state=0).fit(X, y[:, 0] if is_classifier(model) else y)
    tree = convert(model)
    cuts = tree.position[tree.splits][np.isfinite(tree.position[tree.splits])]
    near = [np.nextafter(cuts, -np.inf), cuts, np.nextafter(cuts, np.inf), cuts.astype(np.float32)]
    rows = np.concatenate([*near, X[:, 0]])[:, None]
    expected = model.predict_proba(rows) if is_classifier(model) else model.predict(rows)
    assert_allclose(prediction.outputs(tree, rows), expected, atol=1e-12)


def test_a_split_holds_the_mean_of_its_children_even_in_a_tree_of_medians():
    X, y = np.arange(9.0)[:, None], np.arange(9.0) ** 3
    tree = convert(DecisionTreeRegressor(criterion="absolute_error").fit(X, y))
    assert tree.value[0, 0] == pytest.approx(y.mean())


def test_numbered_categories_are_read_by_value_and_left_unperturbed():
    X = pd.DataFrame({"doors": pd.Categorical([5, 2, 4] * 10), "age": np.arange(30)})
    y = X["doors"].to_numpy(float)
    wrapper = DualBaggingWrapper(DecisionTreeRegressor(), noise=1).fit(X, y)
    assert_array_equal(wrapper.predict(X), y)


def test_a_tree_that_converts_wrongly_is_averaged_by_draws(monkeypatch):
    X = np.random.default_rng(0).random((50, 2))
    wrapper = DualBaggingWrapper(DecisionTreeRegressor(random_state=0), noise=0)
    assert hasattr(wrapper.fit(X, X[:, 0]), "tree_")
    predict = DecisionTreeRegressor.predict
    monkeypatch.setattr(DecisionTreeRegressor, "predict", lambda tree, X: predict(tree, 1 - X))
    assert_array_equal(wrapper.fit(X, X[:, 0]).predict(X), wrapper.estimator_.predict(X))


@pytest.mark.skipif(
    "categorical_features" not in DecisionTreeRegressor().get_params(),
    reason="scikit-learn's trees take categories from release 1.10",
)
@pytest.mark.parametrize("kind", [DecisionTreeRegressor, RandomForestRegressor])
@pytest.mark.parametrize(
    "labels", [np.arange(6) * 10, np.array(list("abcdef"))], ids=["int", "str"]
)
def test_a_tree_with_categories_of_its_own_keeps_its_predictions(kind, labels):
    codes = np.arange(120) % 6
    X = pd.DataFrame({"code": labels[codes], "x": np.arange(120.0)})
    model = kind(categorical_features=["code"], random_state=0)
    wrapper = DualBaggingWrapper(model, noise=0).fit(X, codes % 2)
    assert_array_equal(wrapper.predict(X), wrapper.estimator_.predict(X))
    assert_array_equal(wrapper.scales_ > 0, [False, True])


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_tree_on_polars_dates_keeps_its_predictions(noise):
    days = np.arange(0, 1000, 10)
    X = pl.DataFrame({"day": (days + 18_000).astype("M8[D]"), "x": days % 7.0})
    y = 1.0 * (days > 500)
    wrapper = DualBaggingWrapper(DecisionTreeRegressor(), noise=noise).fit(X, y)
    assert_allclose(wrapper.predict(X), y, atol=0.1 * bool(noise))
