"""Generators of learning sets whose true function is known."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from softwood.data.tables import as_table

Inputs = int | Callable[[int, np.random.Generator], Any]


@dataclass(frozen=True)
class SyntheticProblem:
    truth: Callable[[Any], Any]
    inputs: Inputs = 1

    def draw(self, n_rows: int, random_state: Any = None) -> tuple[Any, np.ndarray]:
        """A sample ``(X, y)``. `random_state` is a seed or a NumPy generator."""
        generator = np.random.default_rng(random_state)
        X = self.draw_inputs(n_rows, generator)
        return X, self._draw_targets(X, generator)

    def draw_inputs(self, n_rows: int, generator: np.random.Generator) -> Any:
        if callable(self.inputs):
            X = as_table(self.inputs(n_rows, generator))
            if X.shape[0] != n_rows:
                raise ValueError(f"`inputs` was asked for {n_rows} rows and gave {X.shape[0]}.")
            return X
        if not isinstance(self.inputs, Integral) or self.inputs < 1:
            raise ValueError(
                f"`inputs` must be a number of columns or a function; got {self.inputs!r}."
            )
        return generator.random((n_rows, self.inputs))

    def moments(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The target's mean in each row, and its variance summed over the outputs."""
        raise NotImplementedError

    def _draw_targets(self, X: Any, generator: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def _true_values(self, X: Any) -> np.ndarray:
        values = np.asarray(self.truth(X), dtype=np.float64)
        if values.ndim not in (1, 2) or len(values) != X.shape[0]:
            raise ValueError(
                f"`truth` must give one entry per row; for {X.shape[0]} rows it gave shape "
                f"{values.shape}."
            )
        if not np.isfinite(values).all():
            raise ValueError("`truth` gave NaN or infinity.")
        return values


@dataclass(frozen=True)
class SyntheticRegression(SyntheticProblem):
    """A target that is a known function of the inputs plus Gaussian noise.

    Parameters
    ----------
    truth : callable
        From X to the mean of y, as (n_rows,) or (n_rows, n_outputs).
    inputs : int or callable, default=1
        A number of columns, each uniform on [0, 1], or ``inputs(n_rows, generator)`` that draws X.
    noise : float or callable, default=1.0
        The noise's standard deviation, or a function from X to that of each row.
    """

    noise: float | Callable[[Any], Any] = 1.0

    def moments(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        mean = self._true_values(X)
        return mean, np.square(self._deviations(X)) * mean[0].size

    def _draw_targets(self, X: Any, generator: np.random.Generator) -> np.ndarray:
        mean = self._true_values(X)
        return mean + (generator.standard_normal(mean.shape).T * self._deviations(X)).T

    def _deviations(self, X: Any) -> np.ndarray:
        given = np.asarray(self.noise(X) if callable(self.noise) else self.noise)
        is_shaped = given.shape in ((), (X.shape[0],)) and given.dtype.kind in "fiu"
        if not is_shaped or not (np.isfinite(given) & (given >= 0)).all():
            raise ValueError(
                "`noise` must be a standard deviation of zero or more, or give one per row; got "
                f"{self.noise!r}."
            )
        return np.broadcast_to(given.astype(np.float64), X.shape[:1])


@dataclass(frozen=True)
class SyntheticClassification(SyntheticProblem):
    """Classes 0, 1, ... drawn with known probabilities.

    Parameters
    ----------
    truth : callable
        From X to the probabilities, as (n_rows, n_classes), or as (n_rows,) for class 1 of two.
    inputs : int or callable, default=1
        As in `SyntheticRegression`.
    """

    def moments(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        given = self._true_values(X)
        shares = given.reshape(len(given), -1)
        if shares.shape[1] == 1:
            shares = np.hstack([1 - shares, shares])
        if shares.min() < 0 or not np.allclose(shares.sum(axis=1), 1):
            raise ValueError("`truth` must give probabilities: from 0 to 1, and summing to one.")
        return shares, (shares * (1 - shares)).sum(axis=1)

    def _draw_targets(self, X: Any, generator: np.random.Generator) -> np.ndarray:
        bounds = self.moments(X)[0].cumsum(axis=1)[:, :-1]
        return (generator.random((len(bounds), 1)) >= bounds).sum(axis=1)


def friedman1(n_columns: int = 10, noise: float = 1.0) -> SyntheticRegression:
    """Friedman's first problem, in which five of the uniform columns matter.

    ``y = 10 sin(pi x0 x1) + 20 (x2 - 1/2)^2 + 10 x3 + 5 x4 + noise``
    """
    if n_columns < 5:
        raise ValueError(f"`n_columns` must be at least 5; got {n_columns}.")
    return SyntheticRegression(_friedman1, n_columns, noise)


def _friedman1(X: Any) -> np.ndarray:
    x = np.asarray(X).T
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
