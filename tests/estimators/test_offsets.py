"""An offset is added before the link, and every view of the model knows of it."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold

from softwood import (
    FuzzyAdditiveClassifier,
    FuzzyAdditiveRegressor,
    FuzzyTreeRegressor,
    explain,
    load,
    save,
)

generator = np.random.default_rng(0)
N = 6000
X = pd.DataFrame({"age": generator.random(N), "town": generator.choice(list("abc"), N)})
# It is related to a column, so a fit that ignored it would get that column wrong.
OFFSET = (1.5 * X.age + generator.normal(0, 0.5, N)).to_numpy()
TRUTH = (0.5 * (X.town == "b") - X.age).to_numpy()
COUNTS = generator.poisson(np.exp(TRUTH + OFFSET))
AMOUNTS = TRUTH + OFFSET + generator.normal(0, 0.3, N)


def distance(found, truth):
    return np.sqrt(np.mean((found - truth) ** 2))


@pytest.fixture(scope="module")
def tariff():
    return FuzzyAdditiveRegressor(criterion="poisson").fit(X, COUNTS, offset=OFFSET)


def test_counts_give_the_rates_that_the_offset_leaves(tariff):
    assert distance(np.log(tariff.predict(X, offset=0)), TRUTH) < 0.04
    assert_allclose(tariff.predict(X, offset=OFFSET), tariff.predict(X, offset=0) * np.exp(OFFSET))
    assert tariff.predict(X, offset=OFFSET).mean() == pytest.approx(COUNTS.mean(), rel=0.005)


def test_the_log_of_an_exposure_is_the_same_as_a_rate_with_weights(tariff):
    exposure = np.exp(OFFSET)
    weighted = FuzzyAdditiveRegressor(criterion="poisson").fit(X, COUNTS / exposure, exposure)
    assert_allclose(tariff.predict(X, offset=0), weighted.predict(X), rtol=0.04)


@pytest.mark.parametrize("size", [1, 1e6])
def test_without_a_link_it_is_taken_from_the_target(size):
    plain = FuzzyAdditiveRegressor().fit(X, AMOUNTS - OFFSET)
    model = FuzzyAdditiveRegressor().fit(X, AMOUNTS + (size - 1) * OFFSET, offset=size * OFFSET)
    assert_allclose(
        model.predict(X, offset=size * OFFSET) - size * OFFSET, plain.predict(X), 0, 1e-4
    )


def test_two_classes_add_it_to_the_log_odds():
    y = np.random.default_rng(1).random(N) < expit(TRUTH + OFFSET)
    model = FuzzyAdditiveClassifier().fit(X, y, offset=OFFSET)
    own = model.decision_function(X, offset=0)
    assert distance(own, TRUTH) < 0.1
    assert_allclose(model.predict_proba(X, offset=OFFSET)[:, 1], expit(own + OFFSET))
    assert model.score(X, y, offset=OFFSET) == np.mean((own + OFFSET > 0) == y)


def test_each_of_several_classes_has_its_own():
    offset = np.column_stack([OFFSET, 0 * OFFSET, -OFFSET])
    truth = softmax(offset + np.outer(TRUTH, [1, 0, 0]), axis=1)
    y = (truth.cumsum(axis=1) < np.random.default_rng(1).random((N, 1))).sum(axis=1)
    model = FuzzyAdditiveClassifier().fit(X, y, offset=offset)
    assert distance(model.predict_proba(X, offset=offset), truth) < 0.02


def test_intervals_move_with_it():
    model = FuzzyAdditiveRegressor().fit(X[::2], AMOUNTS[::2], offset=OFFSET[::2])
    low, high = model.predict_quantiles(X[1::2], [0.05, 0.95], offset=OFFSET[1::2]).T
    assert np.mean((low < AMOUNTS[1::2]) & (high > AMOUNTS[1::2])) == pytest.approx(0.9, abs=0.025)
    assert_allclose(model.predict(X, return_std=True, offset=OFFSET)[1].mean(), 0.3, rtol=0.03)


def test_the_spread_of_counts_grows_with_it(tariff):
    mean, std = tariff.predict(X, return_std=True, offset=OFFSET)
    assert np.median(np.abs(std / np.sqrt(mean) - 1)) < 0.1


def test_a_search_routes_it_to_fit_and_score():
    folds = KFold(2)
    with sklearn.config_context(enable_metadata_routing=True):
        model = FuzzyAdditiveRegressor().set_fit_request(offset=True).set_score_request(offset=True)
        search = GridSearchCV(model, {"max_pairs": [0]}, cv=folds).fit(X, AMOUNTS, offset=OFFSET)
    train, test = next(folds.split(X))
    own = FuzzyAdditiveRegressor(max_pairs=0).fit(
        X.iloc[train], AMOUNTS[train], offset=OFFSET[train]
    )
    expected = r2_score(AMOUNTS[test], own.predict(X.iloc[test], offset=OFFSET[test]))
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(expected)


@pytest.mark.parametrize("unit", [None, "prediction"])
def test_it_is_the_last_part_of_an_explanation(tariff, unit):
    found = explain(tariff, X[:50], offset=OFFSET[:50], unit=unit)
    predicted = tariff.predict(X[:50], offset=OFFSET[:50])
    assert found.feature_names == ["age", "town", "offset"]
    total = found.baseline + found.contributions.sum(axis=1)
    assert_allclose(total, predicted if unit else np.log(predicted))
    if unit is None:
        assert_allclose(found.contributions[:, -1], OFFSET[:50])
    assert any("offset = " in label.get_text() for label in found.plot().get_yticklabels())


def test_leaving_it_out_is_noticed_even_after_loading(tariff, tmp_path):
    save(tariff, tmp_path / "tariff.json")
    with pytest.warns(UserWarning, match="fitted with an `offset`"):
        found = load(tmp_path / "tariff.json").predict(X)
    assert_allclose(found, tariff.predict(X, offset=0))


@pytest.mark.parametrize(
    "offset", [OFFSET[:5], np.where(X.age < 0.5, -np.inf, 0), np.full(N, np.nan), X.town]
)
def test_a_bad_one_is_refused_by_name(tariff, offset):
    with pytest.raises(ValueError, match="offset"):
        FuzzyAdditiveRegressor().fit(X, AMOUNTS, offset=offset)
    with pytest.raises(ValueError, match="offset"):
        tariff.predict(X, offset=offset)


def test_a_tree_takes_none():
    with pytest.raises(ValueError, match="Only an additive model"):
        explain(FuzzyTreeRegressor(max_leaf_nodes=2).fit(X, AMOUNTS), X, offset=OFFSET)


def test_later_rows_bring_their_own_offsets_and_weights():
    now, later = slice(0, None, 2), slice(1, None, 2)
    is_wild = X.age[later].to_numpy() < 0.5
    y_val = AMOUNTS[later] + 9 * is_wild

    def width(**details):
        model = FuzzyAdditiveRegressor(max_pairs=0)
        model.fit(X[now], AMOUNTS[now], offset=OFFSET[now], X_val=X[later], y_val=y_val, **details)
        return np.diff(model.predict_quantiles(X, [0.05, 0.95], offset=OFFSET)).mean()

    assert width(offset_val=OFFSET[later]) > 15
    calm = width(offset_val=OFFSET[later], sample_weight_val=1.0 - is_wild)
    assert calm == pytest.approx(2 * 1.645 * 0.3, rel=0.1)
    with pytest.raises(ValueError, match="offset_val"):
        width()


@pytest.mark.parametrize("criterion", ["poisson", "gamma"])
def test_exposures_of_very_different_sizes_give_the_same_rates(criterion):
    r = np.random.default_rng(2)
    offset = r.uniform(-11.9, 11.9, N)
    mean = np.exp(TRUTH + offset)
    y = r.poisson(mean) if criterion == "poisson" else r.gamma(5, mean / 5)
    model = FuzzyAdditiveRegressor(criterion=criterion).fit(X, y, offset=offset)
    assert distance(np.log(model.predict(X, offset=0)), TRUTH) < 0.04


def test_an_exposure_in_place_of_its_logarithm_is_refused():
    with pytest.raises(ValueError, match="logarithm"):
        FuzzyAdditiveRegressor(criterion="poisson").fit(X, COUNTS, offset=365 * X.age)
