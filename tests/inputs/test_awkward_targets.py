"""Awkward targets and weights, through every estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from tests.sample_models import (
    CLASSIFIERS,
    NEW,
    REGRESSORS,
    SINGLE_TREES,
    X,
    Y,
    fitted,
    for_models,
    refitted,
)


@for_models(REGRESSORS)
@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1, 1e8), (-1e300, 0), (1e-300, 0)])
def test_the_unit_of_the_target_changes_nothing(model, scale, shift):
    found = (refitted(model, X, Y * scale + shift) - shift) / scale
    assert_allclose(found, refitted(model, X, Y), atol=1e-6)


@for_models(CLASSIFIERS)
def test_the_names_of_the_classes_change_nothing(model):
    expected = fitted(model, X, Y)
    for names in (["a", "b", "c"], [-5, 10, 700]):
        named = fitted(model, X, np.array(names)[Y])
        assert named.classes_.tolist() == names
        assert_array_equal(named.predict_proba(NEW), expected.predict_proba(NEW))
        assert_array_equal(named.predict(NEW), named.classes_[expected.predict(NEW)])


@for_models([name for name in CLASSIFIERS if name in SINGLE_TREES])
def test_the_order_of_the_classes_changes_nothing(model):
    assert_allclose(refitted(model, X, 2 - Y)[:, ::-1], refitted(model, X, Y), atol=1e-9)


@for_models(CLASSIFIERS)
def test_a_series_of_any_type_gives_its_own_labels_back(model):
    high = Y > 0
    words = np.where(high, "yes", "no")
    best = fitted(model, X, high).predict(NEW).astype(int)
    for y, classes in [
        (pd.Series(words, dtype="category"), ["no", "yes"]),
        (pl.Series(words), ["no", "yes"]),
        (pd.Series(high, dtype="boolean"), [False, True]),
        (pd.Series(high, dtype="Int64"), [0, 1]),
    ]:
        found = fitted(model, X, y).predict(NEW).tolist()
        assert repr(found) == repr([classes[index] for index in best])


@for_models()
@pytest.mark.parametrize("y", [[1], [1, 1, 1], [0, 0, 0, 0, 0, 0, 1]], ids=str)
def test_too_few_rows_or_classes_give_a_small_tree(model, y):
    rows = np.arange(len(y))[:, None]
    model = fitted(model, rows, y)
    # A crisp tree discounts a cut that rests on one row, and reaches that row in two tests.
    # The tree of an additive model's curve starts by parting off missing values.
    is_deeper = type(model).__name__.startswith(("Crisp", "FuzzyAdditive"))
    assert model.get_depth() <= 1 + is_deeper
    assert round(model.predict(rows)[0]) == y[0]


@for_models(CLASSIFIERS)
def test_a_class_of_one_row_is_kept(model):
    model = fitted(model, X, np.where(np.arange(len(X)) == 3, 9, Y))
    assert model.classes_.tolist() == [0, 1, 2, 9]
    assert_allclose(model.predict_proba(NEW).sum(axis=1), 1)
    assert model.predict_proba(NEW)[:, 3].mean() < 0.05


@for_models(CLASSIFIERS)
@pytest.mark.filterwarnings("error")
def test_separable_classes_give_finite_scores(model):
    y = np.digitize(X[:, 0], [10, 20])
    rows = X + 100 * y[:, None]
    model = fitted(model, rows, y)
    assert_array_equal(model.predict(rows), y)
    assert np.isfinite(getattr(model, "decision_function", model.predict_proba)(rows)).all()


@for_models(["crisp classifier", "fuzzy classifier", "forest classifier"])
def test_rare_positives_get_calibrated_probabilities_or_their_class_weight(model):
    generator = np.random.default_rng(0)
    rows = generator.random((10_000, 3))
    y = generator.random(10_000) < np.where(rows[:, 0] > 0.9, 0.09, 0.001)
    new = generator.random((2000, 3))
    chance = refitted(model, rows, y, on=new)[:, 1]
    found = [chance[new[:, 0] < 0.9].mean(), chance[new[:, 0] > 0.9].mean()]
    assert found == pytest.approx([0.001, 0.09], rel=0.3, abs=0.001)
    balanced = clone(model).set_params(class_weight="balanced").fit(rows, y)
    assert_array_equal(balanced.predict([[0.5, 0.5, 0.5], [0.95, 0.5, 0.5]]), [0, 1])


def untidy_table(generator):
    table = pd.DataFrame(np.where(generator.random(X.shape) < 0.1, np.nan, X), columns=list("abc"))
    return table.assign(d=generator.choice(list("uvwxyz"), len(X)))


@for_models(SINGLE_TREES)
@pytest.mark.parametrize("seed", range(2))
def test_whole_weights_are_repeated_rows_in_any_order(model, seed):
    generator = np.random.default_rng(seed)
    table, weight = untidy_table(generator), generator.integers(4, size=len(X))
    rows = generator.permutation(np.arange(len(X)).repeat(weight))
    repeated = refitted(model, table.iloc[rows], Y[rows], on=table)
    assert_allclose(refitted(model, table, Y, weight, on=table), repeated, atol=1e-7)


@for_models()
def test_a_row_of_weight_zero_is_a_removed_row(model):
    table, kept = untidy_table(np.random.default_rng(0)), np.arange(len(X)) % 5 > 0
    table.loc[0, ["a", "d"]] = 1e12, "only here"
    removed = refitted(model, table[kept], Y[kept], on=table)
    assert_allclose(refitted(model, table, Y, kept, on=table), removed, atol=1e-7)


@for_models()
def test_the_scale_of_fractional_weights_changes_nothing(model):
    weight = np.random.default_rng(0).lognormal(0, 3, len(X))
    found = refitted(model, X, Y, weight / weight.sum())
    assert_allclose(found, refitted(model, X, Y, weight * 1e6), atol=1e-7)
    even = refitted(model, X, Y, np.full(len(X), 1 / len(X)))
    assert_allclose(even, refitted(model, X, Y), atol=1e-7)


@for_models()
def test_large_whole_weights_give_a_usable_model(model):
    truth = np.digitize(NEW[:, 0] + NEW[:, 1] / 2, [17, 27])
    assert fitted(model, X, Y, np.full(len(X), 1000.0)).score(NEW, truth) > 0.5


@for_models()
def test_an_unusable_target_or_weight_is_refused_with_its_cause(model):
    def spoilt(value):
        return np.where(np.arange(len(X)) == 4, value, Y)

    for y, weight, message in [
        (spoilt(np.nan), None, "y contains a missing value.*row 4"),
        (spoilt(np.inf), None, "y contains infinity.*row 4"),
        (pd.Series(spoilt(np.nan), dtype="Int64"), None, "y contains a missing value.*row 4"),
        (np.ma.masked_equal(spoilt(-1), -1), None, "y contains a missing value.*row 4"),
        (Y, spoilt(-1), "sample_weight must not be negative; row 4"),
        (Y, spoilt(np.nan), "sample_weight contains NaN"),
        (Y, 0 * Y, "sample_weight is zero in all rows"),
        (Y, Y[1:], r"sample_weight has shape \(79,\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted(model, X, y, weight)
