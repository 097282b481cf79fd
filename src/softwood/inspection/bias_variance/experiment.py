"""Fitting a model to many learning sets, drawn from a generator or from a real data set."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier

from softwood.data.dataset import read_class_target, read_numeric_target
from softwood.data.tables import as_table
from softwood.inspection.bias_variance.problems import SyntheticClassification, SyntheticProblem
from softwood.utils.parameters import check_count
from softwood.utils.resampling import MOST_SEED, seed_of, take_rows

Draw = Callable[[np.random.Generator], tuple[Any, np.ndarray]]

_SYNTHETIC_TRAIN, _SYNTHETIC_TEST = 500, 2000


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
        *,
        n_train: int | None = None,
        n_test: int | None = None,
        X_test: Any = None,
        y_test: Any = None,
        random_state: Any = None,
    ) -> Self:
        """The arguments are those of `bias_variance`."""
        for name, value in (("n_train", n_train), ("n_test", n_test)):
            if value is not None:
                check_count(name, value, 1)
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
        seeds = np.random.default_rng([self.seed, index, 2]).integers(MOST_SEED, size=len(unseeded))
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
