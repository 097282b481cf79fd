import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from softwood import (
    BiasVarianceCurveDisplay,
    BiasVarianceDisplay,
    FittedCurvesDisplay,
    SyntheticRegression,
    friedman1,
)

WAVE = SyntheticRegression(lambda X: np.sin(6 * X[:, 0]))
QUICK = {"n_sets": 4, "n_test": 30}
AWKWARD = r"$\nonsense{$ <b>"


def legend(display):
    display.figure_.canvas.draw()
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def test_bars_stack_up_to_each_models_error():
    models = {AWKWARD: DummyRegressor(), "line": LinearRegression()}
    display = BiasVarianceDisplay.from_estimators(models, WAVE, **QUICK)
    assert legend(display) == ["noise", "bias²", "variance"]
    ends = [bar.get_x() + bar.get_width() for bar in display.ax_.containers[-1]]
    assert_allclose(ends, [result.error for result in display.results.values()])
    assert [label.get_text() for label in display.ax_.get_yticklabels()] == list(models)


def test_bars_of_real_data_do_not_claim_to_know_the_noise():
    twins = {"a": DummyRegressor(), "b": DummyRegressor()}
    generator = np.random.RandomState(0)
    display = BiasVarianceDisplay.from_estimators(twins, *WAVE.draw(60, 0), random_state=generator)
    assert legend(display) == ["bias² + noise", "variance"]
    assert display.results["a"].error == display.results["b"].error


def test_the_curve_follows_a_number_in_order_or_names_as_given():
    def curve(name, values):
        return BiasVarianceCurveDisplay.from_estimator(
            KNeighborsRegressor(), WAVE, param_name=name, param_range=values, **QUICK
        )

    display = curve("n_neighbors", [100, 1, 10])
    x, variance = display.ax_.lines[-1].get_data()
    assert_array_equal(x, [1, 10, 100])
    assert_allclose(variance, [1, 0.1, 0.01], rtol=0.6)
    assert display.ax_.get_xscale() == "log"
    ticks = curve("weights", ["uniform", "distance"]).ax_.get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["uniform", "distance"]


def test_fitted_curves_surround_the_truth():
    display = FittedCurvesDisplay.from_estimator(LinearRegression(), WAVE, n_curves=9, **QUICK)
    *single, mean, truth = (line.get_ydata() for line in display.ax_.lines)
    assert legend(display) == ["one model", "mean model", "truth"]
    assert_allclose(np.mean(single, axis=0), mean)
    assert_allclose(truth, np.sin(6 * np.sort(display.result.X_test[:, 0])))


def test_fitted_probabilities_carry_the_users_names():
    x = np.arange(80.0)
    table, y = pd.DataFrame({AWKWARD: x}), np.where(x > 40, AWKWARD, "#")
    display = FittedCurvesDisplay.from_estimator(LogisticRegression(), table, y, **QUICK)
    assert legend(display)[-1] == "observed"
    assert display.ax_.get_xlabel() == AWKWARD
    assert display.ax_.get_ylabel() == f"probability of {AWKWARD}"


def test_fitted_curves_need_a_single_input():
    with pytest.raises(ValueError, match="one input"):
        FittedCurvesDisplay.from_estimator(DummyRegressor(), friedman1(), **QUICK)
