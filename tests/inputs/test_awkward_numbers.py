"""Columns of awkward size, shape or emptiness, through every estimator."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

from softwood import CrispTreeClassifier, DualBaggingWrapper, FuzzyTreeRegressor
from softwood.estimators import base
from tests.sample_models import NEW, SINGLE_TREES, X, Y, fitted, for_models, outputs, refitted

TRUTH = np.digitize(NEW[:, 0] + NEW[:, 1] / 2, [17, 27])


@for_models()
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e300, 0), (1, 1.7e9), (0.1, -5)])
def test_the_unit_of_a_column_changes_nothing(model, scale, shift):
    found = refitted(model, X * scale + shift, Y, on=NEW * scale + shift)
    assert_allclose(found, refitted(model, X, Y), atol=1e-5)


@for_models([name for name in SINGLE_TREES if "fuzzy" not in name])
def test_thresholds_fit_up_to_the_largest_float(model):
    assert_allclose(refitted(model, X * 3e306, Y, on=NEW * 3e306), refitted(model, X, Y), atol=1e-5)


def test_a_ramp_that_no_float_can_hold_is_refused():
    x = np.linspace(-1.7, 1.7, 50)[:, None]
    with pytest.raises(ValueError, match=r"'x0'.*Rescale"):
        FuzzyTreeRegressor().fit(x * 1e308, x[:, 0])


@for_models()
def test_one_wild_value_leaves_its_column_usable(model):
    wild = X.copy()
    wild[0, 0], wild[1, 1] = 1e12, -9999
    found, clean = (fitted(model, rows, Y).score(NEW, TRUTH) for rows in (wild, X))
    assert found > clean - 0.1


@for_models()
def test_a_heavy_tail_leaves_its_column_usable(model):
    y = X[:, 0] > 9
    assert fitted(model, np.exp(X / 2), y).score(np.exp(NEW / 2), NEW[:, 0] > 9) > 0.85


FAR = [[1.7e308, -1.7e308, 0], [-1e300, 1e300, np.nan]]


@for_models()
def test_a_far_row_gets_a_finite_value(model):
    assert np.isfinite(refitted(model, X * 1e-9, Y, on=FAR)).all()


@for_models(SINGLE_TREES)
def test_one_tree_keeps_a_far_row_within_the_range_of_the_target(model):
    found = refitted(model, X, Y, on=FAR)
    assert ((found >= 0) & (found <= 2)).all()


@for_models()
def test_missingness_alone_is_a_signal(model):
    rows, y = [[0], [0], [0], [np.nan], [np.nan]], [0, 0, 0, 1, 1]
    assert_allclose(fitted(model, rows, y).predict(rows), y, atol=0.1)


@for_models(SINGLE_TREES)
def test_a_missing_value_first_met_in_predict_takes_the_leaves_by_their_training_shares(model):
    rows, y = [[0], [0], [0], [1]] * 10, [0, 0, 0, 1] * 10
    shares = fitted(model, rows, y).memberships([[np.nan]])
    assert_allclose(shares, [[0.75, 0.25]], atol=0.01)


@for_models(SINGLE_TREES)
def test_empty_and_constant_columns_change_nothing(model):
    def padded(rows):
        return np.column_stack([np.full(len(rows), np.nan), rows, np.ones(len(rows))])

    assert_allclose(refitted(model, padded(X), Y, on=padded(NEW)), refitted(model, X, Y))


@for_models()
def test_one_useful_column_is_found_alone_or_among_empty_and_constant_ones(model):
    y = X[:, 0] > 14
    padded = np.column_stack([np.full((len(X), 4), np.nan), X[:, 0], np.ones((len(X), 4))])
    for rows in (X[:, :1], padded):
        assert fitted(model, rows, y).score(rows, y) > 0.9


@for_models()
def test_without_a_useful_column_the_mean_is_predicted(model):
    rows, y = np.full((40, 2), [np.nan, 7]), np.arange(40) % 4 == 0
    assert_allclose(refitted(model, rows, y, on=[[1, 2]]).flat[-1], 0.25, atol=0.05)


@for_models()
def test_more_columns_than_rows_some_of_them_twice(model):
    wide = np.tile(np.random.default_rng(0).random((30, 200)), 2)
    y = np.arange(30) % 2
    wide[:, [7, 207]] += 3 * y[:, None]
    assert fitted(model, wide, y).score(wide, y) > 0.95


@for_models()
def test_every_kind_of_array_gives_one_result_and_is_left_alone(model, tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped, target, weight = np.load(tmp_path / "X.npy", "r"), Y.astype(float), np.ones(len(X))
    target.flags.writeable = weight.flags.writeable = False
    reference = fitted(model, mapped, target, weight)
    expected = outputs(reference, NEW)
    for convert in (sparse.csc_array, np.asfortranarray, np.float32, np.uint8):
        assert_allclose(refitted(model, convert(X), Y), expected, atol=1e-9)
    for convert in (sparse.coo_array, sparse.csr_matrix, np.float32, np.int8, np.ndarray.tolist):
        assert_allclose(outputs(reference, convert(NEW)), expected, atol=1e-12)


@for_models()
def test_a_row_alone_gets_what_it_gets_in_a_batch(model):
    model, rows = fitted(model, X, Y), np.where(NEW % 7 == 0, np.nan, NEW)
    alone = [outputs(model, row[None])[0] for row in rows[:20]]
    assert_array_equal(alone, outputs(model, rows)[:20])


@for_models()
def test_unusable_rows_are_refused_with_their_cause(model):
    infinite = X.copy()
    infinite[5, 1] = -np.inf
    for rows, y, message in [
        (infinite, Y, "'x1' contains infinity, first in row 5"),
        (X[:0], Y[:0], "0 sample"),
        (X, Y[:-1], "80 and 79 rows"),
        (X[:, 0], Y, "Expected 2D array"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted(model, rows, y)
    # Only a column that the model tests is checked.
    model = fitted(model, X, np.digitize(X[:, 1], [10, 20]))
    with pytest.raises(ValueError, match="'x1' contains infinity"):
        model.predict(infinite)
    with pytest.raises(ValueError, match=r"has 2 features.* expecting 3"):
        model.predict(X[:, :2])


@for_models()
def test_an_interrupt_leaves_the_model_as_it_was(model, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    fresh, used = clone(model), fitted(model, X, Y)
    before = outputs(used, NEW)
    monkeypatch.setattr(base, "learn_columns", interrupt)
    for estimator in (fresh, used):
        with pytest.raises(KeyboardInterrupt):
            estimator.fit(X[:, :2], Y + 1)
    assert_array_equal(outputs(used, NEW), before)
    assert not is_classifier(used) or used.classes_.tolist() == [0, 1, 2]
    with pytest.raises(NotFittedError):
        fresh.predict(NEW)


def test_a_tree_five_thousand_levels_deep():
    rows, y = np.arange(5001.0)[:, None], np.arange(5001) % 2
    model = DualBaggingWrapper(CrispTreeClassifier(pruning=None), noise=1e-5).fit(rows, y)
    model = pickle.loads(pickle.dumps(model))
    assert model.get_depth() == 5000
    assert_array_equal(model.predict(rows[::499]), y[::499])
    assert_array_equal(model.estimator_.predict(rows), y)
