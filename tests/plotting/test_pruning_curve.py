import numpy as np
import pytest
from sklearn.datasets import make_friedman1

from softwood import PruningCurveDisplay
from softwood.estimators.crisp import CrispTreeRegressor
from tests.sample_trees import model_of

X, y = make_friedman1(200, noise=1, random_state=0)


def test_it_draws_the_path_and_marks_the_models_size(axes):
    model = CrispTreeRegressor().fit(X, y)
    display = PruningCurveDisplay.from_estimator(model, ax=axes, linewidth=3)
    path = model.pruning_path_
    for line, errors in zip(display.lines_, (path.train_error, path.pruning_error), strict=True):
        np.testing.assert_array_equal(line.get_data(), (path.n_leaves, errors))
        assert line.get_linewidth() == 3
    assert axes.lines[-1].get_xdata()[0] == model.get_n_leaves()
    assert (display.ax_, display.figure_) == (axes, axes.figure)


def test_without_pruning_there_is_one_curve():
    display = PruningCurveDisplay.from_estimator(CrispTreeRegressor(pruning=None).fit(X, y))
    assert [line.get_label() for line in display.lines_] == ["training error"]


def test_a_model_without_a_path_is_refused():
    with pytest.raises(TypeError, match="pruning_path_"):
        PruningCurveDisplay.from_estimator(model_of(X, 1.0))
