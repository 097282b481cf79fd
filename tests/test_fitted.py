"""Real estimators, alone and inside scikit-learn's containers and inspection tools."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from softwood import (
    FuzzyForestRegressor,
    FuzzyTreeClassifier,
    FuzzyTreeRegressor,
    explain,
    export_text,
    plot_tree,
    rules_table,
)
from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor
from softwood.estimators.dual_bagging import DualBaggingWrapper
from softwood.export import save, to_sql

_rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "area": _rng.uniform(0, 100, 300),
        "idle": _rng.uniform(0, 100, 300),
        "town": _rng.choice(["Ames", "Boone", "Colo"], 300),
    }
)
y = X["area"] / 10 + 4 * (X["town"] == "Boone") + _rng.normal(0, 0.3, 300)
NUMBERS = X[["area", "idle"]]


@pytest.fixture(
    scope="module",
    params=[
        FuzzyTreeRegressor(),
        FuzzyTreeRegressor(max_trees=4),
        FuzzyTreeClassifier(),
        FuzzyForestRegressor(n_estimators=3),
        CrispTreeRegressor(),
        CrispTreeClassifier(),
        DualBaggingWrapper(CrispTreeRegressor(), noise=0.2),
    ],
    ids=repr,
)
def fitted(request):
    target = np.where(y > 7, "top", "low") if hasattr(request.param, "predict_proba") else y
    return clone(request.param).fit(X, target), target


def test_explanations_of_fitted_models_add_up_and_find_the_signal(fitted):
    model, _ = fitted
    result = explain(model, X)
    np.testing.assert_allclose(
        result.baseline + result.contributions.sum(1), result.output, atol=1e-10
    )
    area, idle, town = np.abs(result.contributions).mean(axis=0)
    assert area > town > 3 * idle
    assert len(rules_table(model)) == model.get_n_leaves()


def test_partial_dependence(fitted):
    model, _ = fitted
    area = partial_dependence(model, X, ["area"], grid_resolution=4)["average"][0]
    assert (np.diff(area) >= 0).all()
    assert area[-1] > area[0] + 0.5
    town = partial_dependence(model, X, ["town"], categorical_features=["town"])
    assert town["grid_values"][0][town["average"][0].argmax()] == "Boone"


def test_importances_count_input_columns(fitted):
    model, target = fitted
    shuffled = permutation_importance(model, X, target, n_repeats=2, random_state=0)
    for area, idle, town in (shuffled.importances_mean, model.feature_importances_):
        assert min(area, town) > 3 * idle


def test_a_search_over_a_pipeline_is_described_in_its_transformed_columns():
    scale = make_column_transformer((StandardScaler(), ["area"]), remainder="passthrough")
    pipeline = make_pipeline(scale, "passthrough", CrispTreeRegressor(pruning=None))
    search = GridSearchCV(pipeline, {"crisptreeregressor__max_depth": [1, 3]}, cv=2).fit(X, y)
    model = FrozenEstimator(search)
    text = export_text(model)
    assert text.startswith("Columns and their units are those after ColumnTransformer.")
    assert "standardscaler__area: at " in text
    assert "─ Boone → " in text
    result = explain(model, X)
    assert result.feature_names == ["standardscaler__area", "remainder__idle", "remainder__town"]
    np.testing.assert_allclose(result.baseline + result.contributions.sum(1), search.predict(X))
    shown = [text.get_text() for text in plot_tree(model, X, row=X.iloc[0], max_leaves=3).texts]
    assert float(shown[0].removeprefix("This row: ")) == pytest.approx(result.output[0], abs=0.1)


def test_a_step_that_names_no_columns_leaves_positions():
    model = make_pipeline(FunctionTransformer(np.asarray), CrispTreeRegressor()).fit(NUMBERS, y)
    assert explain(model, NUMBERS).feature_names == ["x0", "x1"]


def test_exports_refuse_a_pipeline_only_if_it_transforms(tmp_path):
    scaled = make_pipeline(StandardScaler(), CrispTreeRegressor()).fit(NUMBERS, y)
    for export in (to_sql, save):
        with pytest.raises(ValueError, match="StandardScaler step"):
            export(scaled, str(tmp_path / "model"))
    assert to_sql(scaled[1:], "t") == to_sql(scaled[1], "t")


def test_a_transformed_target_is_described_in_the_trees_units_and_not_exported(tmp_path):
    inner = make_pipeline(StandardScaler(), CrispTreeRegressor(max_depth=2))
    model = TransformedTargetRegressor(inner, func=np.arcsinh, inverse_func=np.sinh).fit(NUMBERS, y)
    assert export_text(model).splitlines()[:2] == [
        "Columns and their units are those after StandardScaler.",
        "Values are in the units of the target after arcsinh.",
    ]
    table = pd.DataFrame(rules_table(model, NUMBERS, y))
    np.testing.assert_allclose(table["observed"], table["value"])
    result = explain(model, NUMBERS)
    assert result.unit == "transformed prediction"
    np.testing.assert_allclose(np.sinh(result.output), model.predict(NUMBERS))
    assert any("arcsinh" in text.get_text() for text in plot_tree(model, NUMBERS, y).texts)
    for export in (to_sql, save):
        with pytest.raises(ValueError, match="TransformedTargetRegressor"):
            export(model, str(tmp_path / "model"))


@pytest.mark.parametrize(
    "model",
    [DecisionTreeRegressor(), DualBaggingWrapper(Ridge(), noise=0.1)],
    ids=lambda model: type(model).__name__,
)
def test_models_that_are_not_our_trees_are_refused(model):
    with pytest.raises(TypeError, match=f"{type(model).__name__} does not predict from"):
        export_text(model.fit(NUMBERS, y))


@pytest.mark.parametrize("model", [FuzzyTreeRegressor(), make_pipeline(CrispTreeClassifier())])
def test_unfitted_models_are_refused(model):
    with pytest.raises(NotFittedError):
        export_text(model)
