"""The decomposition where it is known in closed form."""

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeRegressor

from softwood import (
    SyntheticClassification,
    SyntheticRegression,
    bias_variance,
    friedman1,
)
from softwood.estimators.crisp import CrispTreeClassifier
from softwood.utils import parallel

LINE = SyntheticRegression(lambda X: 6 * X[:, 0], noise=2)


def test_the_mean_of_a_sample():
    x = np.linspace(0, 1, 5)
    found = bias_variance(DummyRegressor(), LINE, n_sets=800, n_train=10, X_test=x[:, None])
    assert_allclose(found.per_point.noise, 4)
    assert_allclose(found.per_point.bias2, (6 * x - 3) ** 2, rtol=0.1, atol=0.01)
    assert found.variance == pytest.approx((3 + 4) / 10, rel=0.12)
    assert found.error == pytest.approx(found.noise + found.bias2 + found.variance)
    assert found.error_rate is None


def test_least_squares_on_a_fixed_design_has_the_variance_of_its_leverage():
    design = np.random.default_rng(0).normal(size=(20, 3))
    plane = SyntheticRegression(lambda X: X @ [1, 2, 3], lambda n_rows, _: design[:n_rows])
    found = bias_variance(LinearRegression(), plane, n_sets=400, n_train=20, n_test=20)
    basis = np.column_stack([design, np.ones(20)])
    assert_allclose(found.per_point.variance, np.diag(basis @ np.linalg.pinv(basis)), rtol=0.2)
    assert found.bias2 < 0.002


def test_outputs_add_up_and_noise_may_depend_on_the_row():
    flat = SyntheticRegression(lambda X: np.zeros((len(X), 2)), noise=lambda X: 1 + (X[:, 0] > 0.5))
    found = bias_variance(KNeighborsRegressor(4), flat, n_sets=200, n_train=50, X_test=[[0], [1]])
    assert_allclose(found.per_point.noise, [2, 8])
    assert_allclose(found.per_point.variance, [2 / 4, 8 / 4], rtol=0.2)


def test_the_nearest_neighbour_doubles_the_least_brier_score():
    coin = SyntheticClassification(lambda X: np.full(len(X), 0.2))
    found = bias_variance(KNeighborsClassifier(1), coin, n_train=200, n_test=200)
    assert found.noise == pytest.approx(0.32)
    assert (found.variance, found.error_rate) == pytest.approx((0.32, 0.32), abs=0.02)
    assert found.bias2 < 0.01


def test_a_class_may_be_absent_from_a_learning_set():
    die = SyntheticClassification(lambda X: np.tile([0.1, 0.2, 0.7], (len(X), 1)))
    found = bias_variance(DummyClassifier(), die, n_sets=500, n_train=3, n_test=1)
    assert found.variance == pytest.approx(found.noise / 3, rel=0.15)


def test_without_probabilities_the_brier_score_is_twice_the_error_rate():
    slope = SyntheticClassification(lambda X: X[:, 0])
    found = bias_variance(RidgeClassifier(), slope, n_sets=5)
    assert found.error == pytest.approx(2 * found.error_rate)
    assert found.error_rate == pytest.approx(0.25, abs=0.01)


def test_real_data_counts_noise_with_the_bias_and_says_so():
    X, y = LINE.draw(50, 0)
    X_test, y_test = LINE.draw(30, 1)
    found = bias_variance(DummyRegressor(), X, y, X_test=X_test, y_test=y_test, n_sets=600)
    assert found.variance == pytest.approx(y.var() / 50, rel=0.15)
    assert found.bias2 == pytest.approx(np.square(y_test - y.mean()).mean(), rel=0.01)
    assert np.isnan(found.noise)
    assert "bias2 and noise" in repr(found)


def test_test_rows_of_a_real_frame_are_never_learnt():
    table = pd.DataFrame({"x": np.arange(200.0), "c": ["u", "v"] * 100})
    y = np.random.default_rng(0).choice(["heads", "tails"], 200)
    found = bias_variance(CrispTreeClassifier(pruning=None), table, y, n_sets=5)
    assert len(found.X_test) == 50
    assert found.error_rate > 0.35


def test_the_result_is_the_same_on_any_backend():
    def run(**options):
        unseeded = make_pipeline(ExtraTreeRegressor())
        return bias_variance(unseeded, LINE, n_sets=6, n_test=50, **options).predictions

    expected = run()
    with joblib.parallel_config(backend="threading"):
        assert_array_equal(run(n_jobs=2), expected)
    cluster = Client(processes=False, n_workers=2, dashboard_address=None)
    with cluster, joblib.parallel_config(backend="dask"):
        assert_array_equal(run(n_jobs=2), expected)
    assert (run(random_state=1) != expected).any()


@pytest.mark.parametrize(
    ("verbose", "patience", "shown"), [(True, 99, 1), (None, 99, 0), (None, 0, 1), (False, 0, 0)]
)
def test_progress_shows_on_request_or_on_long_runs(verbose, patience, shown, capsys, monkeypatch):
    monkeypatch.setattr(parallel, "_QUIET_SECONDS", patience)
    bias_variance(DummyRegressor(), LINE, n_sets=3, verbose=verbose)
    assert capsys.readouterr().err.count("3 of 3") == shown


def test_friedman1_is_scikit_learns():
    X, y = make_friedman1(random_state=0)
    assert_allclose(friedman1().truth(X), y)


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        (LINE, {"n_sets": 1}, "`n_sets`"),
        (LINE, {"n_train": 0.5}, "`n_train`"),
        (LINE, {"y": [1]}, "`y`"),
        (SyntheticClassification(lambda X: X), {}, "cannot learn"),
        (SyntheticRegression(np.sum), {}, "`truth`"),
        (SyntheticRegression(np.sin, noise=-1), {}, "`noise`"),
        (SyntheticRegression(np.sin, inputs=0), {}, "`inputs`"),
        ([[0], [1]], {"y": [0, 1], "n_test": 2}, "`n_test`"),
        ([[0], [1]], {"y": [0, 1], "X_test": [[0]]}, "`y_test`"),
    ],
)
def test_a_bad_argument_is_named(problem, options, message):
    with pytest.raises(ValueError, match=message):
        bias_variance(DummyRegressor(), problem, **options)
