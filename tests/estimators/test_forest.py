import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import r2_score

from softwood import FuzzyForestClassifier, FuzzyForestRegressor, explain, load, save

X, Y = make_friedman1(600, noise=1, random_state=0)
NEW, NEW_Y = make_friedman1(2000, noise=1, random_state=1)


@pytest.fixture(scope="module")
def forest():
    return FuzzyForestRegressor(oob_score=True).fit(X, Y)


def test_it_beats_boosting_on_a_smooth_function(forest):
    peer = HistGradientBoostingRegressor().fit(X, Y)
    assert 1 - forest.score(NEW, NEW_Y) < 0.7 * (1 - peer.score(NEW, NEW_Y))
    assert forest.feature_importances_[:5].sum() > 0.9


def test_the_out_of_bag_score_tells_the_test_score_and_not_the_training_score(forest):
    assert forest.oob_score_ == pytest.approx(r2_score(Y, forest.oob_prediction_))
    assert forest.score(NEW, NEW_Y) - 0.03 < forest.oob_score_ < forest.score(NEW, NEW_Y) + 0.005


def test_out_of_bag_rows_find_nothing_in_noise():
    noise = np.random.default_rng(0).normal(size=len(X))
    assert FuzzyForestRegressor(oob_score=True).fit(X, noise).oob_score_ < 0.02


def test_out_of_bag_probabilities_skip_rows_without_weight():
    x, y = load_wine(return_X_y=True)
    weight = np.arange(len(y)) % 10 > 0
    found = FuzzyForestClassifier(oob_score=True).fit(x, y, weight).oob_decision_function_
    assert np.isnan(found[~weight]).all()
    assert_allclose(found[weight].sum(axis=1), 1)
    assert np.mean(found[weight].argmax(axis=1) == y[weight]) > 0.9


def test_the_result_depends_on_the_seed_and_not_on_n_jobs():
    one, two, other = (
        FuzzyForestRegressor(8, max_leaf_nodes=12, n_jobs=n_jobs, random_state=seed).fit(X, Y)
        for n_jobs, seed in [(1, 0), (2, 0), (1, 1)]
    )
    assert_array_equal(one.predict(NEW), two.predict(NEW))
    assert not np.allclose(one.predict(NEW), other.predict(NEW))


def test_it_is_explained_and_saved_like_a_tree(forest, tmp_path):
    found = explain(forest, NEW[:20])
    assert_allclose(found.baseline + found.contributions.sum(axis=1), forest.predict(NEW[:20]))
    save(forest, tmp_path / "forest.json")
    assert_array_equal(load(tmp_path / "forest.json").predict(NEW), forest.predict(NEW))


def test_verbose_shows_progress(capsys):
    FuzzyForestRegressor(2, max_leaf_nodes=3, verbose=1).fit(X, Y)
    assert "2 of 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        {"n_estimators": 0},
        {"n_estimators": 10**6},
        {"max_samples": 2},
        {"max_features": 0},
        {"oob_score": True, "max_samples": 1.0},
    ],
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        FuzzyForestRegressor(**options).fit(X, Y)
