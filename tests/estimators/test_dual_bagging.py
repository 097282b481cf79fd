import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OutputCodeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import get_tags

from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor
from softwood.estimators.dual_bagging import DualBaggingWrapper

X, Y = make_friedman1(300, noise=1, random_state=0)
NEW, NEW_Y = make_friedman1(500, noise=1, random_state=1)
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [12, 17])]
FULL_TREE = CrispTreeRegressor(pruning=None)


def test_halves_the_error_of_a_full_tree():
    model = DualBaggingWrapper(FULL_TREE).fit(X, Y)
    soft, crisp = (mean_squared_error(NEW_Y, m.predict(NEW)) for m in (model, model.estimator_))
    assert soft < 0.6 * crisp
    assert len(model.noise_path_.noise) == 10
    assert model.noise_ == model.noise_path_.noise[model.noise_path_.error.argmin()]


def test_chooses_no_noise_for_a_clean_step():
    x = np.repeat(np.arange(8.0), 25)[:, None]
    assert DualBaggingWrapper(CrispTreeClassifier()).fit(x, x[:, 0] > 3).noise_ == 0


def test_learns_less_noise_for_a_step_than_for_a_slope():
    y = 6 * (X[:, 0] > 0.5) + 3 * X[:, 1] + np.random.default_rng(0).normal(size=len(X))
    step, slope = DualBaggingWrapper(FULL_TREE, per_column=True).fit(X[:, :2], y).noise_
    assert step < slope / 2


@pytest.mark.parametrize("distribution", ["gaussian", "uniform"])
@pytest.mark.parametrize(
    "inner", [CrispTreeClassifier(), RandomForestClassifier(3, random_state=0)], ids=repr
)
def test_propagation_agrees_with_many_draws(inner, distribution):
    options = {"noise": np.linspace(0.6, 0, 10), "distribution": distribution, "n_draws": 4096}
    exact = DualBaggingWrapper(inner, **options).fit(X, LABELS)
    drawn = DualBaggingWrapper(make_pipeline(inner), **options).fit(X, LABELS)
    assert not hasattr(drawn, "tree_")
    assert not hasattr(drawn, "feature_importances_")
    del exact.estimator_  # the soft tree alone predicts
    assert_allclose(exact.predict_proba(NEW[:10]), drawn.predict_proba(NEW[:10]), atol=0.015)


@pytest.mark.parametrize("distribution", ["gaussian", "uniform"])
def test_a_parabola_rises_by_the_variance_of_the_noise(distribution):
    x = np.linspace(-5, 5, 1001)[:, None]
    parabola = make_pipeline(PolynomialFeatures(), LinearRegression())
    model = DualBaggingWrapper(parabola, noise=0.5, distribution=distribution, n_draws=1024)
    rise = model.fit(x, x[:, 0] ** 2).predict(x[::100]) - x[::100, 0] ** 2
    assert_allclose(rise, (0.5 * x.std()) ** 2, rtol=0.08)
    assert_allclose(rise, (0.5 * model.scales_[0]) ** 2, rtol=0.01)


def test_a_row_meets_the_same_draws_in_any_batch():
    model = DualBaggingWrapper(KNeighborsRegressor(1), noise=0.5).fit(X, Y)
    assert_array_equal([model.predict(row[None])[0] for row in NEW[-5:]], model.predict(NEW)[-5:])


def test_only_measurements_are_perturbed_in_a_pipeline_on_a_frame():
    table = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(
        text=np.where(X[:, 3] > 0.5, "01234", "1,5"),
        flag=(X[:, 4] > 0.5) * 7,
        code=(X[:, 2] * 4).astype(int),
        listed=(X[:, 5] * 4).astype(int),
    )
    table.loc[::7, "a"] = np.nan
    encode = make_column_transformer((OneHotEncoder(), ["text", "code"]), remainder="passthrough")
    inner = make_pipeline(encode, DecisionTreeRegressor(random_state=0))
    model = DualBaggingWrapper(inner, n_draws=16, categorical_features=["listed"]).fit(table, Y)
    assert_array_equal(model.scales_ > 0, [1, 1, 0, 0, 0, 0])
    assert model.noise_ > 0


def test_columns_that_the_estimator_calls_categories_are_not_perturbed():
    table = np.column_stack([np.floor(X[:, 3] * 5), X[:, 0]])
    for kind in (HistGradientBoostingRegressor, CrispTreeRegressor):
        model = DualBaggingWrapper(kind(categorical_features=[0], max_depth=1), noise=1)
        assert_array_equal(model.fit(table, Y).scales_ > 0, [0, 1])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("inner", "has_probabilities", "has_scores"),
    [
        (LogisticRegression(), True, True),
        (RidgeClassifier(), False, True),
        (SVC(decision_function_shape="ovo"), False, False),
        (OutputCodeClassifier(RidgeClassifier(), code_size=4, random_state=0), False, False),
    ],
    ids=lambda value: str(value).partition("(")[0],
)
def test_takes_on_a_classifiers_methods(inner, has_probabilities, has_scores, n_classes):
    y = LABELS if n_classes == 3 else LABELS == "high"
    model = DualBaggingWrapper(inner, n_draws=4, cv=2).fit(X, y)
    at_zero = DualBaggingWrapper(inner, noise=0).fit(X, y)
    assert is_classifier(model)
    assert hasattr(model, "predict_proba") == has_probabilities
    assert hasattr(model, "decision_function") == has_scores
    assert_array_equal(at_zero.predict(NEW), model.estimator_.predict(NEW))
    assert model.score(X, y) > 0.9 * at_zero.score(X, y)


def test_takes_on_a_regressors_tags_and_its_refusal_of_missing_values():
    model = DualBaggingWrapper(LinearRegression()).fit(X, Y)
    assert is_regressor(model)
    assert not hasattr(model, "predict_proba")
    assert not get_tags(model).input_tags.allow_nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(NEW * np.nan)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_last_step_of_a_pipeline(routing):
    weight = np.random.default_rng(0).random(len(X))
    with sklearn.config_context(enable_metadata_routing=routing):
        steps = StandardScaler(), LinearRegression()
        if routing:
            steps[0].set_fit_request(sample_weight=False)
            steps[1].set_fit_request(sample_weight=True)
        model = DualBaggingWrapper(make_pipeline(*steps), noise=0.3).fit(X, Y, weight)
    assert_allclose(model.predict(NEW), LinearRegression().fit(X, Y, weight).predict(NEW))


def test_weights_pass_through_a_search():
    weight, search = X[:, 0] ** 4, GridSearchCV(LinearRegression(), {"positive": [False]})
    model = DualBaggingWrapper(search, noise=0.3).fit(X, Y, weight)
    assert_allclose(model.predict(NEW), LinearRegression().fit(X, Y, weight).predict(NEW))


def test_pairwise_scores_inside_a_search_are_not_taken_for_those_of_classes():
    search = GridSearchCV(SVC(decision_function_shape="ovo"), {}, cv=2)
    model = DualBaggingWrapper(search, noise=0).fit(X, LABELS)
    assert_array_equal(model.predict(NEW), model.estimator_.predict(NEW))


@pytest.mark.parametrize("is_searched", [False, True])
def test_the_level_is_tuned_under_the_estimators_class_weights(is_searched):
    inner = CrispTreeClassifier(max_depth=2, pruning=None, class_weight="balanced")
    inner = GridSearchCV(inner, {}, cv=2) if is_searched else inner
    y, new_y = Y > 19, NEW_Y > 19
    model = DualBaggingWrapper(inner).fit(X, y, X_val=NEW, y_val=new_y)
    squares = 2 * np.square(model.predict_proba(NEW)[:, 1] - new_y)
    weight = 1 / np.bincount(y)[new_y.astype(int)]
    assert model.noise_path_.error.min() == pytest.approx(np.average(squares, weights=weight))


def test_fractional_weights_need_an_estimator_that_takes_them():
    with pytest.raises(ValueError, match="KNeighborsRegressor takes no `sample_weight`"):
        DualBaggingWrapper(KNeighborsRegressor()).fit(X, Y, X[:, 0])


class TestFrozen:
    tree = DecisionTreeRegressor(random_state=0).fit(X, Y)

    def test_is_not_tuned_on_rows_that_it_may_have_seen(self):
        frozen = FrozenEstimator(self.tree)
        for inner in (frozen, make_pipeline(frozen)):
            with pytest.raises(ValueError, match=r"X_val.*prefit"):
                DualBaggingWrapper(inner).fit(X, Y)

    def test_is_tuned_on_new_rows_and_never_refitted(self):
        before, frozen = self.tree.predict(NEW), FrozenEstimator(self.tree)
        validated = DualBaggingWrapper(frozen).fit(X, Y, X_val=NEW, y_val=NEW_Y)
        told = DualBaggingWrapper(frozen, cv="prefit").fit(NEW, NEW_Y)
        assert_array_equal(self.tree.predict(NEW), before)
        for model in (validated, told):
            assert model.noise_path_.error[0] == pytest.approx(mean_squared_error(NEW_Y, before))
            assert model.noise_ > 0.2
            assert model.get_n_leaves() == len(X)

    def test_must_be_tuned_on_its_own_kind_of_target(self):
        with pytest.raises(ValueError, match="y_val has 10 outputs"):
            DualBaggingWrapper(FrozenEstimator(self.tree)).fit(X, Y, X_val=NEW, y_val=NEW)
        classifier = FrozenEstimator(CrispTreeClassifier().fit(X, LABELS))
        with pytest.raises(ValueError, match="y holds the class"):
            DualBaggingWrapper(classifier, cv="prefit").fit(NEW, NEW_Y > 10)

    def test_must_get_its_own_columns(self):
        with pytest.raises(ValueError, match="expecting 10 features"):
            DualBaggingWrapper(FrozenEstimator(self.tree), noise=1).fit(X[:, :5], Y)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("estimator", StandardScaler()),
        ("estimator", "tree"),
        ("noise", -1),
        ("noise", "best"),
        ("noise", np.nan),
        ("noise", [1, 2]),
        ("per_column", "yes"),
        ("distribution", "normal"),
        ("n_draws", 10**9),
        ("cv", "prefit"),
        ("cv", 1),
        ("categorical_features", ["absent"]),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"`{name}"):
        DualBaggingWrapper(**{"estimator": FULL_TREE, name: value}).fit(X, Y)
