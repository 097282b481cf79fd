"""Plots of bias and variance, as scikit-learn style Displays.

Each is built from results of `bias_variance`, or computes them in a ``from_`` method that passes
further keyword arguments on to it. `plot` sets `ax_` and `figure_`.
"""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from softwood.data.tables import column_names, numeric_matrix
from softwood.inspection.bias_variance.decomposition import BiasVariance, bias_variance
from softwood.plotting.canvas import PLAIN_TEXT, require_pyplot

_COLOURS = {"noise": "#b8b8b8", "bias2": "#e69f00", "variance": "#0072b2", "error": "#222222"}


class _Display:
    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        if ax is None:
            _, ax = require_pyplot().subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax)
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False)
        return self

    def _draw(self, ax: Any) -> None:
        raise NotImplementedError


class BiasVarianceDisplay(_Display):
    """One stacked bar of noise, squared bias and variance for each model.

    Parameters
    ----------
    results : mapping from a model's name to its BiasVariance
    """

    def __init__(self, results: Mapping[Any, BiasVariance]) -> None:
        self.results = dict(results)

    @classmethod
    def from_estimators(
        cls, estimators: Mapping[Any, Any], X: Any, y: Any = None, *, ax: Any = None, **options: Any
    ) -> Self:
        """Compare named estimators on the same learning sets."""
        results = _compare(estimators.values(), X, y, options)
        return cls(dict(zip(estimators, results, strict=True))).plot(ax)

    def _draw(self, ax: Any) -> None:
        results = list(self.results.values())
        places, reached = np.arange(len(results)), np.zeros(len(results))
        for name, (label, amounts) in _parts(results).items():
            bars = ax.barh(places, amounts, left=reached, color=_COLOURS[name], label=label)
            reached = reached + amounts
        ax.bar_label(bars, [f"{result.error:.3g}" for result in results], padding=3)
        ax.set_yticks(places, [str(name) for name in self.results], **PLAIN_TEXT)
        ax.set_ylim(len(results) - 0.5, -0.5)
        ax.set_xlim(0, 1.1 * reached.max() or 1)
        ax.set_xlabel(_error_name(results[0]))


class BiasVarianceCurveDisplay(_Display):
    """The error and its parts along one parameter.

    Parameters
    ----------
    param_name : str
    param_range : sequence
    results : sequence of BiasVariance, one for each of `param_range`
    """

    def __init__(
        self, param_name: str, param_range: Iterable[Any], results: Sequence[BiasVariance]
    ) -> None:
        self.param_name, self.param_range, self.results = param_name, list(param_range), results

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        param_name: str,
        param_range: Iterable[Any],
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Try each value of a parameter on the same learning sets."""
        settings = list(param_range)
        models = [clone(estimator).set_params(**{param_name: value}) for value in settings]
        return cls(param_name, settings, _compare(models, X, y, options)).plot(ax)

    def _draw(self, ax: Any) -> None:
        places = self.param_range
        if not all(isinstance(value, Real) and not isinstance(value, bool) for value in places):
            places = list(range(len(places)))
            ax.set_xticks(places, [str(value) for value in self.param_range], **PLAIN_TEXT)
        elif places and 0 < 30 * min(places) <= max(places):
            ax.set_xscale("log")
        errors = np.array([result.error for result in self.results])
        order = np.argsort(places)
        for name, (label, amounts) in {"error": ("error", errors), **_parts(self.results)}.items():
            ax.plot(np.take(places, order), amounts[order], "o-", color=_COLOURS[name], label=label)
        ax.set_xlabel(self.param_name, **PLAIN_TEXT)
        ax.set_ylabel(_error_name(self.results[0]))
        ax.set_ylim(bottom=0)


class FittedCurvesDisplay(_Display):
    """The models of several learning sets, and their mean, around the truth of a single input.

    Parameters
    ----------
    result : BiasVariance
        For one numeric input column, and one output or two classes.
    n_curves : int, default=20
        The most models to draw singly.
    """

    def __init__(self, result: BiasVariance, n_curves: int = 20) -> None:
        inputs = numeric_matrix(result.X_test)
        if inputs is None or inputs.shape[1] != 1:
            names = column_names(result.X_test)
            raise ValueError(f"Fitted curves need one input, a column of numbers; X has {names}.")
        if result.truth[0].size > (1 if result.classes is None else 2):
            raise ValueError("Fitted curves need one output, or two classes.")
        self.result, self.n_curves, self._x = result, n_curves, inputs[:, 0]

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        n_curves: int = 20,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Fit the estimator to the learning sets, and draw its curves."""
        return cls(_compare([estimator], X, y, options)[0], n_curves).plot(ax)

    def _draw(self, ax: Any) -> None:
        result, order = self.result, self._x.argsort()
        x, truth = self._x[order], result.truth.reshape(len(order), -1)[order, -1]
        curves = result.predictions.reshape(len(result.predictions), len(x), -1)[:, order, -1]
        for index, curve in enumerate(curves[: self.n_curves]):
            label = None if index else "one model"
            ax.plot(x, curve, color=_COLOURS["variance"], alpha=0.3, linewidth=0.8, label=label)
        ax.plot(x, curves.mean(axis=0), color=_COLOURS["bias2"], linewidth=2.5, label="mean model")
        style, label = (".", "observed") if result.bias2_includes_noise else ("--", "truth")
        ax.plot(x, truth, style, color=_COLOURS["error"], label=label)
        ax.set_xlabel(column_names(result.X_test)[0], **PLAIN_TEXT)
        output = "y" if result.classes is None else f"probability of {result.classes[-1]}"
        ax.set_ylabel(output, **PLAIN_TEXT)


def _compare(
    estimators: Iterable[Any], X: Any, y: Any, options: dict[str, Any]
) -> list[BiasVariance]:
    require_pyplot()  # before the long computation, not after it
    # A RandomState moves on as it is used, and would give each model other learning sets.
    return [bias_variance(model, X, y, **deepcopy(options)) for model in estimators]


def _parts(results: Sequence[BiasVariance]) -> dict[str, tuple[str, np.ndarray]]:
    """The label and the amounts of each part of the error that all results know."""
    if not results:
        raise ValueError("There is nothing to draw: pass at least one model or parameter value.")
    noise, bias2, variance = np.array([(r.noise, r.bias2, r.variance) for r in results]).T
    if any(result.bias2_includes_noise for result in results):
        fixed = {"bias2": ("bias² + noise", bias2 + np.nan_to_num(noise))}
    else:
        fixed = {"noise": ("noise", noise), "bias2": ("bias²", bias2)}
    return {**fixed, "variance": ("variance", variance)}


def _error_name(result: BiasVariance) -> str:
    return "mean squared error" if result.classes is None else "Brier score"
