"""Special codes, edits, sheets and reason codes of additive models."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import softwood
from softwood import (
    FuzzyAdditiveClassifier,
    FuzzyAdditiveRegressor,
    PointScale,
    cap_term,
    drop_term,
    explain,
    points_table,
    reason_codes,
    refit,
    relativities_table,
    set_knots,
    set_term,
)
from softwood.propagation.prediction import outputs
from tests.sample_fits import loans

X, TRUTH = loans()
generator = np.random.default_rng(1)
AMOUNTS = TRUTH + generator.normal(0, 0.2, len(X))
DEFAULTS = np.where(generator.random(len(X)) < expit(TRUTH), "default", "clear")
EXPOSURE = generator.uniform(1, 9, len(X))
RATES = generator.poisson(EXPOSURE * np.exp(TRUTH / 2)) / EXPOSURE
KNOWN = {"special_codes": {"income": [-9, 50]}, "monotonic_cst": {"income": -1}}


@pytest.fixture(scope="module")
def model():
    pairs = [{"home", "debt"}, {"income"}, {"years"}]
    return FuzzyAdditiveRegressor(interaction_cst=pairs, **KNOWN).fit(X, AMOUNTS)


@pytest.fixture(scope="module")
def scorecard():
    return FuzzyAdditiveClassifier(max_pairs=0, **KNOWN).fit(X, DEFAULTS)


@pytest.fixture(scope="module")
def tariff():
    return FuzzyAdditiveRegressor(criterion="poisson", max_pairs=0, **KNOWN).fit(X, RATES, EXPOSURE)


def along(model, column, values):
    """The predictions for one row, as a column takes some values."""
    return model.predict(X.iloc[[0] * len(values)].assign(**{column: values}))


def term_of(model, *names):
    columns = {X.columns.get_loc(name) for name in names}
    return next((term for term in model.terms_ if set(term.columns) == columns), None)


def read_off(sheet, key, rows, transform=float):
    """What a person with the sheet of a model without maps finds, as (n_terms, n_rows)."""
    parts = []
    for name in dict.fromkeys(line["column"] for line in sheet[1:]):
        lines = [line for line in sheet if line["column"] == name]
        labels = {one["value"]: transform(one[key]) for one in lines if one["kind"] == "label"}
        curve = [(one["value"], transform(one[key])) for one in lines if one["kind"] == "curve"]
        cells = [None if pd.isna(cell) else cell for cell in rows[name]]
        parts.append(
            [labels[x] if x in labels else np.interp(x, *np.array(curve).T) for x in cells]
        )
    return np.array(parts)


def test_special_codes_have_their_own_effects_outside_the_constraint(model):
    low, at_zero, before, code, after = along(model, "income", [-9, 0, 49.9, 50, 50.1])
    assert low - at_zero == pytest.approx(-2, abs=0.1)
    assert code - before == pytest.approx(2, abs=0.1)
    assert after == pytest.approx(before, abs=0.02)
    assert np.diff(along(model, "income", np.arange(-20, 120) + 0.5)).max() <= 1e-12


def test_a_special_code_is_printed_as_one(model):
    assert "code 50 → +1.9" in softwood.export_text(model)


@pytest.mark.parametrize("codes", [{"home": [1]}, {"wage": [1]}, {"income": ["a"]}, [-9]])
def test_bad_special_codes_are_refused(codes):
    with pytest.raises(ValueError, match="special_codes"):
        FuzzyAdditiveRegressor(special_codes=codes).fit(X, AMOUNTS)


EDITS = {
    "drop a column": (drop_term, {"term": "debt"}),
    "drop a map": (drop_term, {"term": ("home", "debt")}),
    "cap": (cap_term, {"column": "income", "min": -0.4, "max": 0.5}),
    "set a label": (set_term, {"column": "home", "values": {"rent": 2, None: 1}}),
    "set a stretch": (set_term, {"column": "years", "values": {5: 1, 10: -1}}),
    "set a new curve": (set_term, {"column": "noise", "values": {0: 0, 1: 1}}),
    "knots": (set_knots, {"column": "years", "knots": [0, 5, 30]}),
}


@pytest.mark.parametrize("is_refitted", [False, True])
@pytest.mark.parametrize("name", EDITS)
def test_an_edited_model_agrees_with_itself(model, name, is_refitted, tmp_path):
    before, (edit, details) = model.predict(X), EDITS[name]
    edited = edit(model, X, AMOUNTS, **details)
    edited = refit(edited, X, AMOUNTS) if is_refitted else edited
    predicted = edited.predict(X)
    assert np.abs(predicted - before).max() > 0.1
    assert_array_equal(model.predict(X), before)

    assert_allclose(outputs(edited.tree_, edited._encode(X))[:, 0], predicted, atol=1e-9)
    found = explain(edited, X)
    assert_allclose(found.baseline + found.contributions.sum(axis=1), predicted, atol=1e-9)
    softwood.save(edited, tmp_path / "model.json")
    loaded = softwood.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict(X), predicted)
    assert softwood.export_text(loaded) == softwood.export_text(edited)
    assert_allclose(refit(loaded, X, AMOUNTS).predict(X), refit(edited, X, AMOUNTS).predict(X))
    low, high = edited.predict_quantiles(X, [0.05, 0.95]).T
    assert np.mean((low < AMOUNTS) & (high > AMOUNTS)) == pytest.approx(0.9, abs=0.05)


def test_a_dropped_column_is_not_read_even_after_a_refit(model):
    edited = refit(drop_term(model, X, AMOUNTS, term="debt"), X, AMOUNTS)
    assert np.ptp(along(edited, "debt", [0, 0.5, 1])) == 0
    assert edited.feature_importances_[X.columns.get_loc("debt")] == 0


def test_a_cap_clips_the_curve_and_nothing_else(model):
    grid = [-9, 50, *np.linspace(-5, 105, 200)]
    edited = cap_term(model, X, AMOUNTS, column="income", min=-0.4, max=0.5)
    rest = along(drop_term(model, X, AMOUNTS, term="income"), "income", grid)
    effect = along(model, "income", grid) - rest
    assert_allclose(along(edited, "income", grid) - rest, effect.clip(-0.4, 0.5), atol=1e-9)


def test_set_values_are_factors_under_a_log_link_and_outlast_a_refit(tariff):
    values = {"own": 1, "rent": 1.2, "other": 0.5}
    edited = set_term(tariff, X, RATES, column="home", values=values, sample_weight=EXPOSURE)
    for one in edited, refit(edited, X, RATES, sample_weight=EXPOSURE):
        found = along(one, "home", list(values))
        assert_allclose(found / found[0], list(values.values()))
    assert one.predict(X) @ EXPOSURE == pytest.approx(RATES @ EXPOSURE, rel=0.005)


def test_a_related_column_takes_up_what_a_set_curve_leaves():
    r = np.random.default_rng(0)
    a = r.random(3000)
    rows = pd.DataFrame({"a": a, "b": a + r.normal(0, 0.01, 3000), "c": r.random(3000)})
    y = 2 * rows.a + 2 * rows.b + rows.c + r.normal(0, 0.01, 3000)
    fitted = FuzzyAdditiveRegressor().fit(rows, y)
    edited = set_term(fitted, rows, y, column="a", values={0: 0, 1: 1})
    assert edited.score(rows, y) < 0.9
    assert refit(edited, rows, y).score(rows, y) > 0.99


def test_chosen_knots_give_the_least_squares_curve_and_outlast_a_refit(model):
    knots = [0, 5, 30]
    edited = set_knots(model, X, AMOUNTS, column="years", knots=knots)
    rest = drop_term(model, X, AMOUNTS, term="years").predict(X)
    hats = np.column_stack([np.interp(X.years, knots, one) for one in np.eye(3)])
    expected = hats @ np.linalg.lstsq(hats, AMOUNTS - rest)[0]
    assert_allclose(edited.predict(X) - rest, expected, atol=0.01)
    for one in edited, refit(edited, X, AMOUNTS):
        assert term_of(one, "years").partitions[0].knots.tolist() == knots


def test_an_edit_reaches_into_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(), FuzzyAdditiveRegressor(max_pairs=0))
    edited = drop_term(pipeline.fit(X, AMOUNTS), X, AMOUNTS, term="home")
    assert np.ptp(along(edited, "home", ["own", "rent"])) == 0


@pytest.mark.parametrize(
    ("edit", "details", "message"),
    [
        (set_term, {"column": "income", "values": {10: 0, 20: 1}}, "monotonic_cst"),
        (set_term, {"column": "home", "values": {"tent": 1}}, "tent"),
        (set_term, {"column": "home", "values": {"own": np.nan}}, "values"),
        (set_term, {"column": "wage", "values": {1: 1}}, "wage"),
        (cap_term, {"column": "income", "min": 1, "max": 0}, "min"),
        (drop_term, {"term": ("noise", "home")}, "no term"),
        (set_knots, {"column": "home", "knots": ["own", "rent"]}, "no order"),
        (set_knots, {"column": "income", "knots": [0, 50, 100]}, "special codes"),
        (set_knots, {"column": "years", "knots": [3]}, "at least two"),
    ],
)
def test_a_bad_edit_is_refused(model, edit, details, message):
    with pytest.raises(ValueError, match=message):
        edit(model, X, AMOUNTS, **details)


def test_an_edit_needs_the_offset_of_the_fit():
    fitted = FuzzyAdditiveRegressor(max_pairs=0).fit(X, AMOUNTS + X.noise, offset=X.noise)
    with pytest.raises(ValueError, match="offset"):
        refit(fitted, X, AMOUNTS)
    again = refit(fitted, X, AMOUNTS + X.noise, offset=X.noise)
    assert again.score(X, fitted.predict(X, offset=0), offset=0) > 0.995


@pytest.mark.parametrize("event", ["default", "clear"])
def test_the_points_of_a_sheet_add_up_to_the_score(scorecard, event):
    scale = PointScale(500, odds=10, points_to_double=40, event=event)
    risk = scorecard.predict_proba(X)[:, list(scorecard.classes_).index(event)]
    score = scale.score(scorecard, X)
    assert_allclose(score, 500 + 40 * np.log2((1 - risk) / risk / 10))
    sheet = points_table(scorecard, X, DEFAULTS, scale=scale)
    assert {type(line["points"]) for line in sheet} == {int}
    parts = read_off(sheet, "points", X)
    assert np.abs(sheet[0]["points"] + parts.sum(axis=0) - score).max() <= (len(parts) + 1) / 2
    assert sheet[0]["observed"] == pytest.approx(np.mean(event == DEFAULTS))


def test_factors_multiply_to_the_prediction(tariff):
    sheet = relativities_table(tariff, X, RATES, sample_weight=EXPOSURE, base={"years": 7})
    factors = np.exp(read_off(sheet, "factor", X, np.log))
    assert_allclose(sheet[0]["factor"] * factors.prod(axis=0), tariff.predict(X))
    at_base = read_off(sheet, "factor", X[:1].assign(years=7, home=X.home.mode()[0]), np.log)
    names = list(dict.fromkeys(line["column"] for line in sheet[1:]))
    assert_allclose(at_base[[names.index("years"), names.index("home")]], 0, atol=1e-12)


def test_each_line_has_its_exposure_and_its_means(tariff):
    sheet = pd.DataFrame(relativities_table(tariff, X, RATES, sample_weight=EXPOSURE))
    for name, value in ("home", "rent"), ("income", -9):
        line = sheet[(sheet["column"] == name) & (sheet["value"] == value)].iloc[0]
        rows = (X[name] == value).to_numpy()
        assert (line["rows"], line["exposure"]) == pytest.approx((rows.sum(), EXPOSURE @ rows))
        assert line["observed"] == pytest.approx(np.average(RATES, weights=EXPOSURE * rows))
        fitted = np.average(tariff.predict(X), weights=EXPOSURE * rows)
        assert line["fitted"] == pytest.approx(fitted)
    assert_allclose(sheet.groupby("column")["exposure"].sum(), EXPOSURE.sum())


def test_a_map_has_a_line_for_each_pair_of_values():
    fitted = FuzzyAdditiveClassifier().fit(X, np.median(AMOUNTS) < AMOUNTS)
    sheet = pd.DataFrame(points_table(fitted, X, np.median(AMOUNTS) < AMOUNTS))
    lines = sheet[sheet["column_2"].notna()].groupby(["column", "column_2"])
    assert {frozenset(pair) for pair in lines.groups} >= {frozenset(["home", "debt"])}
    assert_allclose(lines["rows"].sum(), len(X))


def test_reasons_are_the_greatest_costs(scorecard):
    parts = explain(scorecard, X[:40]).contributions * 20 / np.log(2)
    found = reason_codes(scorecard, X[:40], n_reasons=2, scale=PointScale())
    for (_, row), own, reasons in zip(X[:40].iterrows(), parts, found, strict=True):
        worst = [index for index in np.argsort(-own)[:2] if own[index] > 1e-9]
        assert [one["column"] for one in reasons] == list(X.columns[worst])
        assert_allclose([one["cost"] for one in reasons], own[worst])
        values = [None if pd.isna(cell) else cell for cell in row.iloc[worst]]
        assert [one["value"] for one in reasons] == values


def test_a_sheet_needs_the_right_kind_of_model(model, scorecard):
    with pytest.raises(ValueError, match="two classes"):
        points_table(model, X, AMOUNTS)
    with pytest.raises(ValueError, match="log link"):
        relativities_table(scorecard, X, DEFAULTS)
    with pytest.raises(TypeError, match="additive"):
        reason_codes(softwood.CrispTreeRegressor(max_depth=1).fit(X, AMOUNTS), X)
    with pytest.raises(ValueError, match="odds"):
        PointScale(odds=0)
