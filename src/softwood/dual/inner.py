"""What dual bagging has to know of the estimator that it wraps."""

from collections.abc import Callable, Iterator
from inspect import signature
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from softwood.utils.resampling import take_rows

MOST_REPEATED_ROWS = 10_000_000


def unfrozen(estimator: Any) -> Any:
    while isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    return estimator


def is_frozen(estimator: Any) -> bool:
    """Whether fitting leaves the part that predicts as it is."""
    return isinstance(_last_step(estimator)[1], FrozenEstimator)


def class_weight_of(estimator: Any) -> Any:
    given = getattr(unfrozen(_last_step(unfrozen(estimator))[1]), "class_weight", None)
    return "balanced" if given == "balanced_subsample" else given


def fit_clone(
    estimator: Any, table: Any, y: np.ndarray, weight: np.ndarray | None, groups: np.ndarray | None
) -> Any:
    """Fit a fresh copy. One that takes no weights gets whole weights as repeated rows."""
    prefix, last = _last_step(estimator)
    taken = {}
    if groups is not None and has_fit_parameter(last, "groups"):
        taken[prefix + "groups"] = groups
    if weight is not None and _takes_weights(last):
        taken[prefix + "sample_weight"] = weight
    elif weight is not None:
        if (weight != np.rint(weight)).any() or weight.sum() > MOST_REPEATED_ROWS:
            raise ValueError(
                f"{type(last).__name__} takes no `sample_weight`, so weights must be whole "
                f"numbers, which repeat rows, and sum to at most {MOST_REPEATED_ROWS:,}."
            )
        rows = np.arange(len(y)).repeat(weight.astype(np.intp))
        groups = None if groups is None else groups[rows]
        return fit_clone(estimator, take_rows(table, rows), y[rows], None, groups)
    return clone(estimator).fit(table, y, **taken)


def has_scores(estimator: Any) -> bool:
    """Whether a classifier has a decision function with one score per class, or one for two."""
    last = unfrozen(_last_step(unfrozen(estimator))[1])
    by_pair = getattr(last, "decision_function_shape", None) == "ovo"
    return hasattr(estimator, "decision_function") and not by_pair


def averaged_method(fitted: Any) -> Callable[[Any], np.ndarray]:
    """What is averaged: a regressor's prediction; else probabilities, scores or votes by class."""
    if not is_classifier(fitted):
        return fitted.predict
    if hasattr(fitted, "predict_proba"):
        return fitted.predict_proba
    if has_scores(fitted):
        return lambda table: _score_per_class(fitted.decision_function(table))
    return lambda table: np.asarray(fitted.predict(table))[:, None] == fitted.classes_


def columns_read_as_categories(fitted: Any, names: list[str]) -> np.ndarray:
    """Which columns a fitted model treats as categories, as far as it shows that."""
    found = np.zeros(len(names), dtype=bool)
    steps = list(_steps(unfrozen(fitted)))
    first = steps[0]
    if isinstance(first, ColumnTransformer):
        for _, transformer, chosen in first.transformers_:
            if any(hasattr(step, "categories_") for step in _steps(transformer)):
                found[_positions(chosen, names)] = True
    elif hasattr(getattr(first, "columns_", None), "n_categories"):
        found |= first.columns_.n_categories > 0
    elif getattr(first, "is_categorical_", None) is not None:
        found |= first.is_categorical_
    return found | hasattr(first, "categories_")


def _takes_weights(estimator: Any) -> bool:
    """By name or, as searches and other meta-estimators do, among arguments that it passes on."""
    parameters = signature(estimator.fit).parameters.values()
    return any(one.name == "sample_weight" or one.kind is one.VAR_KEYWORD for one in parameters)


def _score_per_class(scores: np.ndarray) -> np.ndarray:
    return scores if scores.ndim == 2 else scores[:, None] * [-0.5, 0.5]


def _last_step(estimator: Any) -> tuple[str, Any]:
    """The prefix under which `fit` passes an argument to the step that predicts, and that step."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return "" if get_config()["enable_metadata_routing"] else prefix, estimator


def _steps(estimator: Any) -> Iterator[Any]:
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            yield from _steps(unfrozen(step))
    else:
        yield estimator


def _positions(chosen: Any, names: list[str]) -> np.ndarray:
    """The columns that a ColumnTransformer's selection stands for."""
    if isinstance(chosen, slice):
        start = names.index(chosen.start) if isinstance(chosen.start, str) else chosen.start
        stop = names.index(chosen.stop) + 1 if isinstance(chosen.stop, str) else chosen.stop
        return np.arange(len(names))[start : stop : chosen.step]
    keys = np.atleast_1d(chosen)
    return keys if keys.dtype.kind in "biu" else np.isin(names, keys)
