"""What scikit-learn expects of an estimator, alone and inside its own meta-estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from softwood import (
    CrispTreeClassifier,
    CrispTreeRegressor,
    DualBaggingWrapper,
    FuzzyAdditiveClassifier,
    FuzzyAdditiveRegressor,
    FuzzyForestClassifier,
    FuzzyForestRegressor,
    FuzzyTreeClassifier,
    FuzzyTreeRegressor,
)
from tests.sample_models import MODELS, NEW, X, Y, fitted, for_models, outputs

CHECKED = [
    CrispTreeRegressor(),
    CrispTreeClassifier(),
    CrispTreeRegressor(threshold="bootstrap", max_leaf_nodes=8),
    CrispTreeClassifier(criterion="entropy", threshold="smoothed", pruning=None),
    DualBaggingWrapper(CrispTreeRegressor(max_depth=4), cv=2),
    DualBaggingWrapper(DecisionTreeClassifier(max_depth=4, random_state=0), cv=2),
    DualBaggingWrapper(LogisticRegression(), noise=0.3, n_draws=4),
    DualBaggingWrapper(KNeighborsRegressor(2), noise=0.1, n_draws=4),
    FuzzyTreeRegressor(),
    FuzzyTreeRegressor(criterion="gamma", max_leaf_nodes=8),
    CrispTreeRegressor(criterion="poisson"),
    FuzzyForestRegressor(n_estimators=2, criterion="poisson", max_leaf_nodes=8),
    FuzzyTreeClassifier(),
    FuzzyTreeRegressor(max_trees=None, max_leaf_nodes=8),
    FuzzyTreeClassifier(max_trees=None, max_leaf_nodes=8),
    FuzzyTreeRegressor(pruning="cv", cv=2, max_leaf_nodes=4),
    FuzzyTreeClassifier(pruning="cv", cv=2, max_leaf_nodes=4),
    FuzzyTreeClassifier(criterion="squared_error", max_leaf_nodes=8),
    FuzzyAdditiveRegressor(),
    FuzzyAdditiveRegressor(criterion="poisson"),
    FuzzyAdditiveClassifier(),
    FuzzyAdditiveClassifier(criterion="squared_error"),
    FuzzyForestRegressor(n_estimators=2, max_leaf_nodes=8),
    FuzzyForestClassifier(n_estimators=2, max_leaf_nodes=8),
]
HOLDING_OUT = {
    "crisp": MODELS["crisp regressor"],
    "dual": MODELS["dual classifier"],
    "fuzzy": FuzzyTreeRegressor(pruning="cv", max_leaf_nodes=4),
}
holding_out = pytest.mark.parametrize("model", HOLDING_OUT.values(), ids=list(HOLDING_OUT))
CLASSIFIERS = ["crisp classifier", "dual classifier", "fuzzy classifier", "forest classifier"]
IS_HIGH = NEW[:, 0] + NEW[:, 1] / 2 >= 17


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("model", CHECKED, ids=lambda model: "".join(repr(model).split()))
def test_passes_scikit_learns_checks(model):
    results = check_estimator(model, on_fail=None)
    failed = {one["check_name"]: one["exception"] for one in results if one["status"] == "failed"}
    assert failed == {}
    check_dataframe_column_names_consistency(type(model).__name__, model)


def held_out_errors(model):
    return (
        model.noise_path_.error if hasattr(model, "noise_") else model.pruning_path_.pruning_error
    )


@holding_out
@pytest.mark.parametrize("cv", [4, GroupKFold(3), LeaveOneGroupOut(), TimeSeriesSplit(3)], ids=str)
def test_a_splitter_gives_what_its_indices_give(model, cv):
    groups = None if isinstance(cv, TimeSeriesSplit) else np.arange(len(X)) % 4
    weight = np.arange(len(X)) % 3
    indices = list((GroupKFold(4) if cv == 4 else cv).split(X, Y, groups))
    found, expected = (
        held_out_errors(clone(model).set_params(cv=way).fit(X, Y, weight, groups=groups))
        for way in (cv, indices)
    )
    assert_allclose(found, expected)
    assert not np.allclose(found, held_out_errors(fitted(model, X, Y, weight)))


@holding_out
def test_a_pipeline_routes_weights_and_the_validation_set(model):
    weight, validation = 1 + np.arange(50) % 3, {"X_val": X[50:], "y_val": Y[50:]}
    direct = fitted(model, X[:50], Y[:50], weight, **validation)
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        last = clone(model).set_fit_request(sample_weight=True, X_val=True, y_val=True)
        pipeline = Pipeline([("scale", scaler), ("model", last)], transform_input=["X_val"])
        pipeline.fit(X[:50], Y[:50], sample_weight=weight, **validation)
    assert_allclose(held_out_errors(pipeline[-1]), held_out_errors(direct))
    assert_allclose(outputs(pipeline, NEW), outputs(direct, NEW), atol=1e-9)


@for_models()
def test_a_pickle_and_a_refitted_clone_predict_the_same(model):
    table = pd.DataFrame({"x": X[:, 0], "c": np.where(X[:, 1] > 14, "high", "low")})
    model = fitted(model, table, Y)
    expected = outputs(model, table)
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), table), expected)
    assert_array_equal(outputs(fitted(model, table, Y), table), expected)


@for_models(CLASSIFIERS)
def test_a_search_scores_text_classes_by_roc_auc(model):
    name = "estimator__max_leaf_nodes" if hasattr(model, "estimator") else "max_leaf_nodes"
    search = GridSearchCV(model, {name: [1, 4]}, scoring="roc_auc", cv=2, error_score="raise")
    stump, tree = search.fit(X, np.where(Y > 0, "high", "low")).cv_results_["mean_test_score"]
    assert stump == 0.5
    assert tree > 0.7


@for_models(CLASSIFIERS)
def test_can_be_calibrated(model):
    chance = CalibratedClassifierCV(model, cv=2).fit(X, Y > 0).predict_proba(NEW)[:, 1]
    assert chance[IS_HIGH].mean() > chance[~IS_HIGH].mean() + 0.15
    assert chance.mean() == pytest.approx(IS_HIGH.mean(), abs=0.1)


@pytest.mark.parametrize(
    ("booster", "stump"),
    [
        (AdaBoostClassifier, CrispTreeClassifier(max_leaf_nodes=2, pruning=None)),
        (AdaBoostClassifier, FuzzyTreeClassifier(max_leaf_nodes=2, pruning=None)),
        (AdaBoostRegressor, FuzzyTreeRegressor(max_leaf_nodes=2, pruning=None)),
    ],
    ids=["crisp classifier", "fuzzy classifier", "fuzzy regressor"],
)
def test_boosting_improves_a_stump(booster, stump):
    y = (NEW[:, 0] > 10) & (NEW[:, 1] > 10)
    boosted = booster(stump, n_estimators=12, random_state=0).fit(NEW, y)
    assert boosted.score(NEW, y) > fitted(stump, NEW, y).score(NEW, y) + 0.04
