"""The split of a model's expected squared error into noise, squared bias and variance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import Bunch

from softwood.data.dataset import read_class_target, read_numeric_target
from softwood.data.tables import as_table, take_rows
from softwood.inspection.bias_variance.problems import SyntheticClassification, SyntheticProblem
from softwood.utils.parallel import run_all
from softwood.utils.parameters import MAX_SEED, check_count, seed_of

Draw = Callable[[np.random.Generator], tuple[Any, np.ndarray]]

_SYNTHETIC_TRAIN, _SYNTHETIC_TEST = 500, 2000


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
    experiment = Experiment.plan(estimator, X, y, n_train, n_test, X_test, y_test, random_state)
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


@dataclass(frozen=True)
class Experiment:
    """A source of learning sets, and the test points at which their models are compared.

    Attributes
    ----------
    draw : callable
        From a random generator to a learning set.
    X_test : table
    truth : array
        At each test point, the true mean or class probabilities; for real data, what was observed.
    noise : (n_test,) array or None
        The variance of the target around `truth`; unknown for real data.
    classes : array or None
    seed : int
    """

    draw: Draw
    X_test: Any
    truth: np.ndarray
    noise: np.ndarray | None
    classes: np.ndarray | None
    seed: int

    @classmethod
    def plan(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        n_train: int | None = None,
        n_test: int | None = None,
        X_test: Any = None,
        y_test: Any = None,
        random_state: Any = None,
    ) -> Self:
        """The arguments are those of `bias_variance`."""
        check_count("n_train", n_train, 1, optional=True)
        check_count("n_test", n_test, 1, optional=True)
        seed = seed_of(random_state)
        generator = np.random.default_rng(seed)
        X_test = None if X_test is None else as_table(X_test)
        if isinstance(X, SyntheticProblem):
            _check_synthetic(estimator, X, y, y_test)
            if X_test is None:
                X_test = X.draw_inputs(n_test or _SYNTHETIC_TEST, generator)
            truth, noise = X.moments(X_test)
            classes = np.arange(truth.shape[1]) if is_classifier(estimator) else None
            draw = partial(X.draw, n_train or _SYNTHETIC_TRAIN)
            return cls(draw, X_test, truth, noise, classes, seed)

        if callable(X):
            raise TypeError(
                "Wrap a true function in SyntheticRegression or SyntheticClassification."
            )
        read = read_class_target if is_classifier(estimator) else read_numeric_target
        X = as_table(X)
        y = read(y, X.shape[0])
        if X_test is None and y_test is None:
            test, pool = _hold_out(len(y), n_test, generator)
            X_test, y_test, X, y = take_rows(X, test), y[test], take_rows(X, pool), y[pool]
        elif X_test is None or y_test is None:
            raise ValueError("With real data, `X_test` and `y_test` must be passed together.")
        truth, classes = read(y_test, X_test.shape[0], "y_test"), None
        if is_classifier(estimator):
            classes = np.union1d(y, truth)
            truth = (truth[:, None] == classes).astype(np.float64)
        return cls(partial(_bootstrap, X, y, n_train or len(y)), X_test, truth, None, classes, seed)

    def fit(self, estimator: Any, index: int) -> Any:
        """A copy of the estimator, fitted to one of the learning sets."""
        model = clone(estimator)
        # Left unseeded, it would use the global generator of whichever process runs it.
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        seeds = np.random.default_rng([self.seed, index, 2]).integers(MAX_SEED, size=len(unseeded))
        model.set_params(**dict(zip(unseeded, seeds.tolist(), strict=True)))
        return model.fit(*self.learning_set(index))

    def learning_set(self, index: int) -> tuple[Any, np.ndarray]:
        return self.draw(np.random.default_rng([self.seed, index, 1]))

    def outputs(self, model: Any) -> np.ndarray:
        """A model's counterpart of `truth`. One without probabilities is sure of its class."""
        if self.classes is None:
            return np.reshape(model.predict(self.X_test), self.truth.shape).astype(np.float64)
        if hasattr(model, "predict_proba"):
            return model.predict_proba(self.X_test) @ self.indicators(model.classes_)
        return self.indicators(model.predict(self.X_test))

    def indicators(self, labels: Any) -> np.ndarray:
        """One row per label and one column per class."""
        return (np.asarray(labels)[:, None] == self.classes).astype(np.float64)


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


def _check_synthetic(estimator: Any, problem: SyntheticProblem, y: Any, y_test: Any) -> None:
    if y is not None or y_test is not None:
        raise ValueError("A synthetic problem draws its own targets; pass no `y` or `y_test`.")
    if is_classifier(estimator) != isinstance(problem, SyntheticClassification):
        raise ValueError(f"{type(estimator).__name__} cannot learn a {type(problem).__name__}.")


def _hold_out(n_rows: int, n_test: int | None, generator: np.random.Generator) -> list[np.ndarray]:
    n_test = n_test or max(n_rows // 4, 1)
    if n_test >= n_rows:
        raise ValueError(f"`n_test` is {n_test}, which leaves none of {n_rows} rows to learn from.")
    return [np.sort(rows) for rows in np.split(generator.permutation(n_rows), [n_test])]


def _bootstrap(
    X: Any, y: np.ndarray, n_rows: int, generator: np.random.Generator
) -> tuple[Any, np.ndarray]:
    rows = generator.integers(len(y), size=n_rows)
    return take_rows(X, rows), y[rows]
