"""An additive model's query, with offsets and each column's part."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softwood import (
    FuzzyAdditiveClassifier,
    FuzzyAdditiveRegressor,
    PointScale,
    cap_term,
    reason_codes,
    to_sql,
)
from tests.sample_fits import loans

X, TRUTH = loans()
OFFSET = X.noise.to_numpy() - 0.5
Y = TRUTH + OFFSET + np.random.default_rng(1).logistic(size=len(X)) > 0
ROWS = X[:80].replace({"home": {"other": "boat"}})
STORED = ROWS.assign(**{'the "old" score': OFFSET[:80]})


@pytest.fixture(scope="module")
def scorecard():
    model = FuzzyAdditiveClassifier(special_codes={"income": [-9, 50]}).fit(X, Y, offset=OFFSET)
    assert any(len(term.columns) == 2 for term in model.terms_)
    return cap_term(model, X, Y, column="years", max=0.5, offset=OFFSET)


@pytest.fixture(scope="module")
def tariff():
    return FuzzyAdditiveRegressor(criterion="gamma").fit(X, np.exp(TRUTH + OFFSET), offset=OFFSET)


def test_points_scores_and_reasons_are_those_of_python(database, scorecard):
    scale = PointScale(odds=3)
    database.store(STORED)
    found = database.score(scorecard, offset='the "old" score', points=scale)
    risk = scorecard.predict_proba(ROWS, offset=OFFSET[:80])[:, 1]
    assert_allclose(found["P(True)"].astype(float), risk)
    assert_allclose(found["score"].astype(float), scale.score(scorecard, ROWS, offset=OFFSET[:80]))
    for row, reasons in enumerate(reason_codes(scorecard, ROWS, scale=scale)):
        lost = [-float(found[f"points({one['column']})"][row]) for one in reasons]
        assert_allclose(lost, [one["cost"] for one in reasons])


def test_the_effects_and_the_offset_make_up_the_prediction(database, tariff):
    database.store(STORED)
    found = database.score(tariff, offset='the "old" score', points=True)
    expected = tariff.predict(ROWS, offset=OFFSET[:80])
    assert_allclose(found["prediction"].astype(float), expected)
    total = found.filter(like="effect(").astype(float).sum(axis=1) + tariff.intercept_[0]
    assert_allclose(np.exp(total + OFFSET[:80]), expected)


def test_a_query_without_the_offset_is_noticed(tariff):
    with pytest.warns(UserWarning, match="offset"):
        to_sql(tariff, "loans")
    with pytest.raises(ValueError, match="must name a column"):
        to_sql(tariff, "loans", offset=OFFSET)
