"""Fitting the wrapped estimator, with weights and groups passed to the parts that use them."""

from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from softwood.data.folds import Part
from softwood.utils.resampling import take_rows

MOST_REPEATED_ROWS = 10_000_000


def fit_clone(
    estimator: Any, table: Any, y: np.ndarray, weight: np.ndarray, groups: np.ndarray | None
) -> Any:
    """Fit a fresh copy. One that takes no weights gets whole weights as repeated rows."""
    arguments = {}
    groups_keyword = None if groups is None else _keyword(estimator, "groups")
    if groups_keyword:
        arguments[groups_keyword] = groups
    if (weight != 1).any():
        keyword = _keyword(estimator, "sample_weight")
        if keyword is None:
            rows = _repeated_rows(estimator, weight)
            return fit_rows(estimator, table, y, groups, Part(rows, np.ones(len(rows))))
        arguments[keyword] = weight
    unprefixed = {keyword.rpartition("__")[2]: value for keyword, value in arguments.items()}
    if get_config()["enable_metadata_routing"]:
        return clone(estimator).fit(table, y, **unprefixed)
    try:
        return clone(estimator).fit(table, y, **arguments)
    except ValueError as error:
        # Some meta-estimators pass arguments on by metadata routing alone, and nothing else tells.
        if "enable_metadata_routing=True" not in str(error):
            raise
    with config_context(enable_metadata_routing=True):
        return _requesting(clone(estimator), list(unprefixed)).fit(table, y, **unprefixed)


def fit_rows(
    estimator: Any, table: Any, y: np.ndarray, groups: np.ndarray | None, part: Part
) -> Any:
    """Fit a fresh copy on some rows, with the weights that they have in that part."""
    groups = None if groups is None else groups[part.rows]
    return fit_clone(estimator, take_rows(table, part.rows), y[part.rows], part.weight, groups)


def _keyword(estimator: Any, name: str) -> str | None:
    """The keyword under which `fit` takes an argument, or None if no part would use it."""
    if isinstance(estimator, Pipeline):
        step_name, step = estimator.steps[-1]
        keyword = _keyword(step, name)
        return keyword and f"{step_name}__{keyword}"
    if isinstance(estimator, FrozenEstimator) or has_fit_parameter(estimator, name):
        return name
    parameters = signature(estimator.fit).parameters.values()
    if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters):
        return None
    if get_routing_for_object(getattr(estimator, "cv", None)).consumes("split", [name]):
        return name
    wrapped = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    if isinstance(wrapped, BaseEstimator):
        return _keyword(wrapped, name)
    return name if name == "sample_weight" else None


def _requesting(estimator: Any, names: list[str]) -> Any:
    """Have each model inside an estimator ask for the arguments, and each transformer decline."""
    for part in estimator.get_params().values():
        for method in ("fit", "score"):
            request = getattr(part, f"set_{method}_request", None)
            if request:
                taken = signature(getattr(part, method)).parameters.keys() & names
                request(**dict.fromkeys(taken, is_classifier(part) or is_regressor(part)))
    return estimator


def _repeated_rows(estimator: Any, weight: np.ndarray) -> np.ndarray:
    if (weight != np.rint(weight)).any() or weight.sum() > MOST_REPEATED_ROWS:
        raise ValueError(
            f"{type(estimator).__name__} takes no `sample_weight`, so weights must be whole "
            f"numbers, which repeat rows, and sum to at most {MOST_REPEATED_ROWS:,}."
        )
    return np.arange(len(weight)).repeat(weight.astype(np.intp))
