import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import compose, ensemble, get_config
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from softwood.estimators.dual_bagging import DualBaggingWrapper

ROWS = np.arange(120)
TABLE = pd.DataFrame({"size": ROWS / 7, "code": ROWS % 5, "age": ROWS % 11})
LABELS = ROWS % 5 % 2


def encoder(*steps, column="code"):
    encode = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"))
    return compose.make_column_transformer((encode, [column]), remainder=StandardScaler())


ONE_HOT = make_pipeline(encoder(), Ridge())
MODELS = {
    "search": GridSearchCV(ONE_HOT, {"ridge__alpha": [0.1, 1]}),
    "target": compose.TransformedTargetRegressor(ONE_HOT),
    "both": GridSearchCV(compose.TransformedTargetRegressor(ONE_HOT), {}),
    "voting": ensemble.VotingRegressor([("plain", Ridge()), ("coded", ONE_HOT)]),
    "bagging": ensemble.BaggingRegressor(make_pipeline(encoder(column=1), Ridge()), 2),
    "one against the rest": OneVsRestClassifier(make_pipeline(encoder(), LogisticRegression())),
    "calibrated": CalibratedClassifierCV(make_pipeline(encoder(), LogisticRegression()), cv=2),
    "union": make_pipeline(make_union(encoder()), Ridge()),
    "imputed first": make_pipeline(SimpleImputer(), encoder(column=1), Ridge()),
    "imputed within": make_pipeline(encoder(SimpleImputer()), Ridge()),
}


@pytest.mark.parametrize("name", MODELS)
def test_codes_that_an_encoder_reads_are_not_perturbed_however_deep_it_lies(name):
    wrapper = DualBaggingWrapper(MODELS[name], noise=0.5, n_draws=8).fit(TABLE, LABELS)
    assert (wrapper.scales_ > 0).tolist() == [True, False, True]
    assert wrapper.score(TABLE, LABELS) == pytest.approx(wrapper.estimator_.score(TABLE, LABELS))


X = np.random.default_rng(0).random((90, 3))
Y = X[:, 0] + X[:, 1] ** 2
COUNTS = 1 + 3 * (X[:, 2] * Y > 0.4)
GROUPS = np.arange(90) // 9


def scaled(model):
    return make_pipeline(StandardScaler(), model)


@pytest.mark.parametrize("noise", [0, "auto"])
@pytest.mark.parametrize("around", [lambda model: model, make_pipeline])
def test_weights_reach_a_model_that_only_metadata_routing_can_reach(around, noise):
    y, model = np.digitize(Y, [0.6, 1]), OneVsRestClassifier(LogisticRegression(tol=1e-10))
    wrapper = DualBaggingWrapper(around(model), noise=noise, cv=2, n_draws=2).fit(X, y, COUNTS)
    expected = model.fit(X.repeat(COUNTS, axis=0), y.repeat(COUNTS)).predict_proba(X)
    assert_allclose(wrapper.estimator_.predict_proba(X), expected, atol=1e-6)
    assert not get_config()["enable_metadata_routing"]


@pytest.mark.filterwarnings("ignore:The scoring.*does not support sample_weight")
@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(scaled(LinearRegression()), {}),
        compose.TransformedTargetRegressor(scaled(LinearRegression())),
        GridSearchCV(KNeighborsRegressor(weights="distance"), {}),
    ],
    ids=["search", "target", "no weights"],
)
def test_weights_pass_through_nested_models(model):
    found = DualBaggingWrapper(model, noise=0).fit(X, Y, COUNTS).predict(1 - X)
    assert_allclose(found, model.fit(X.repeat(COUNTS, axis=0), Y.repeat(COUNTS)).predict(1 - X))


@pytest.mark.parametrize("around", [lambda model: model, scaled])
def test_groups_reach_the_splitter_of_a_search(around):
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 5]}, cv=GroupKFold(3))
    wrapper = DualBaggingWrapper(around(search), cv=2, n_draws=2).fit(X, Y, groups=GROUPS)
    fitted = wrapper.estimator_[-1] if around is scaled else wrapper.estimator_
    table = StandardScaler().fit_transform(X) if around is scaled else X
    assert fitted.best_score_ == search.fit(table, Y, groups=GROUPS).best_score_


@pytest.mark.filterwarnings("error")
def test_groups_are_kept_from_a_search_that_has_no_use_for_them():
    search = GridSearchCV(LinearRegression(), {})
    wrapper = DualBaggingWrapper(search, cv=2, n_draws=2).fit(X, Y, groups=GROUPS)
    assert wrapper.estimator_.best_score_ == search.fit(X, Y).best_score_
