"""The split of a model's expected squared error into noise, squared bias and variance."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from softwood.inspection.bias_variance.experiment import Experiment
from softwood.utils.parameters import check_count
from softwood.utils.running import run_all


@dataclass(frozen=True, eq=False, repr=False)
class BiasVariance:
    """What `bias_variance` found. Squares are summed over the outputs or the classes.

    Attributes
    ----------
    error, bias2, variance, noise : float
        Means over the test points; ``error = noise + bias2 + variance``. For real data `noise` is
        NaN, and `bias2` includes it.
    error_rate : float or None
        How often a classifier predicts the wrong class.
    per_point : Bunch
        Each of the above as an array, with one entry per test point.
    bias2_includes_noise : bool
    X_test : table
        The test points.
    truth : ndarray
        The true mean or class probabilities at each; for real data, what was observed.
    predictions : ndarray of shape (n_sets, *truth.shape)
    classes : ndarray or None
    """

    error: float
    bias2: float
    variance: float
    noise: float
    error_rate: float | None
    per_point: Bunch
    bias2_includes_noise: bool
    X_test: Any
    truth: np.ndarray
    predictions: np.ndarray
    classes: np.ndarray | None

    def __repr__(self) -> str:
        if self.bias2_includes_noise:
            fixed = f"bias2 and noise {self.bias2:.4g} (real data cannot part them)"
        else:
            fixed = f"noise {self.noise:.4g} + bias2 {self.bias2:.4g}"
        rate = "" if self.error_rate is None else f"; error rate {self.error_rate:.2%}"
        return f"error {self.error:.4g} = {fixed} + variance {self.variance:.4g}{rate}"


def bias_variance(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    n_sets: int = 50,
    n_train: int | None = None,
    n_test: int | None = None,
    X_test: Any = None,
    y_test: Any = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: bool | None = None,
) -> BiasVariance:
    """Split an estimator's squared error, or Brier score, by fitting it to many learning sets.

    Parameters
    ----------
    estimator : regressor or classifier
    X : SyntheticRegression, SyntheticClassification, or a table of real data
        Real data is split once into test rows and a pool, and learning sets are drawn from the pool
        with replacement. Its noise is unknown, and is counted with the bias.
    y : array, optional
        The target of real data.
    n_sets : int, default=50
        The number of learning sets.
    n_train, n_test : int, optional
        The rows of a learning set and of the test set. By default 500 and 2,000 for a synthetic
        problem; for real data, the size of the pool and a quarter of the rows.
    X_test, y_test : optional
        Test points of your own. `y_test` is for real data only.
    n_jobs : int, optional
        Passed to joblib, on any of its backends. The result does not depend on it.
    random_state : int, RandomState or None, default=None
        Seeds the sets, and the estimator where it has no seed. With None, every call draws the same
        sets, so that models are compared on equal terms.
    verbose : bool, optional
        Whether to show progress on standard error. By default, once a run has taken five seconds.

    Returns
    -------
    BiasVariance

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from softwood.inspection.bias_variance import friedman1
    >>> result = bias_variance(LinearRegression(), friedman1())
    >>> round(result.noise), round(result.bias2), round(result.variance, 1)
    (1, 5, 0.2)
    """
    check_count("n_sets", n_sets, 2)
    experiment = Experiment.plan(
        estimator,
        X,
        y,
        n_train=n_train,
        n_test=n_test,
        X_test=X_test,
        y_test=y_test,
        random_state=random_state,
    )
    fits = run_all(partial(_predict, experiment, estimator), n_sets, n_jobs, verbose)
    predictions = np.array([outputs for outputs, _ in fits])
    per_point = _decompose(predictions, experiment)
    if experiment.classes is not None:
        per_point.error_rate = np.mean([wrong for _, wrong in fits], axis=0)
    means: dict[str, Any] = {name: float(part.mean()) for name, part in per_point.items()}
    return BiasVariance(
        error_rate=means.pop("error_rate", None),
        **means,
        per_point=per_point,
        bias2_includes_noise=experiment.noise is None,
        X_test=experiment.X_test,
        truth=experiment.truth,
        predictions=predictions,
        classes=experiment.classes,
    )


def _predict(experiment: Experiment, estimator: Any, index: int) -> tuple[np.ndarray, Any]:
    """One model's outputs and, for a classifier, its chance of being wrong at each test point."""
    model = experiment.fit(estimator, index)
    if experiment.classes is None:
        return experiment.outputs(model), None
    chosen = experiment.indicators(model.predict(experiment.X_test))
    return experiment.outputs(model), 1 - (chosen * experiment.truth).sum(axis=1)


def _decompose(predictions: np.ndarray, experiment: Experiment) -> Bunch:
    n_sets, n_points = predictions.shape[:2]
    residuals = (predictions - experiment.truth).reshape(n_sets, n_points, -1)
    reducible = np.square(residuals).sum(axis=2).mean(axis=0)
    # The mean of finitely many models keeps a part of their variance, which is not bias.
    variance = np.minimum(residuals.var(axis=0, ddof=1).sum(axis=1), reducible)
    noise = np.full(n_points, np.nan) if experiment.noise is None else experiment.noise
    return Bunch(
        error=reducible + np.nan_to_num(noise),
        bias2=reducible - variance,
        variance=variance,
        noise=noise,
    )
