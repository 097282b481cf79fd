"""What dual bagging has to know of the estimator that it wraps, and how it fits that."""

from collections.abc import Callable, Iterator
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from softwood.core.columns import Columns
from softwood.data.folds import Part
from softwood.data.tables import take_rows
from softwood.fitted import unwrap

# Where scikit-learn's searches and other meta-estimators keep the one model that they fitted.
_FITTED_PARTS = ("best_estimator_", "regressor_", "estimator_")
_COLUMNWISE_STEPS = (OneToOneFeatureMixin, SimpleImputer, KNNImputer, FunctionTransformer)

MAX_REPEATED_ROWS = 10_000_000


def unfrozen(estimator: Any) -> Any:
    """The estimator itself. A FrozenEstimator hands on its attributes, but hides its type."""
    while isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    return estimator


def is_frozen(estimator: Any) -> bool:
    """Whether fitting leaves the part that predicts as it is."""
    while isinstance(estimator, Pipeline):
        estimator = estimator.steps[-1][1]
    return isinstance(estimator, FrozenEstimator)


def class_weights(fitted: Any, counts: np.ndarray) -> np.ndarray:
    """The relative weight that a classifier gives each of its classes, which have these counts."""
    given = getattr(unwrap(fitted)[0], "class_weight", None)
    if isinstance(given, dict):
        return np.array([given.get(label, 1.0) for label in fitted.classes_.tolist()])
    if given in ("balanced", "balanced_subsample"):
        return 1 / np.where(counts > 0, counts, np.inf)
    return np.ones(len(counts))


def has_scores(estimator: Any) -> bool:
    """Whether a classifier has a decision function with one score per class, or one for two."""
    by_pair = getattr(unwrap(estimator)[0], "decision_function_shape", None) == "ovo"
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
    """Which of its input columns a fitted model treats as categories, as far as it shows that."""
    fitted = unfrozen(fitted)
    found = np.zeros(len(names), dtype=bool)
    if getattr(fitted, "n_features_in_", len(names)) != len(names):
        return found
    if hasattr(fitted, "categories_"):
        return ~found
    if isinstance(getattr(fitted, "columns_", None), Columns):
        return fitted.columns_.n_categories > 0
    if getattr(fitted, "is_categorical_", None) is not None:
        return np.asarray(fitted.is_categorical_)
    for part, columns in _parts(fitted, names):
        found[columns] |= columns_read_as_categories(part, [names[index] for index in columns])
    return found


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


def _parts(fitted: Any, names: list[str]) -> Iterator[tuple[Any, np.ndarray]]:
    """The fitted models inside a composite one that read its input, each with its columns."""
    every = np.arange(len(names))
    if isinstance(fitted, ColumnTransformer):
        for _, transformer, chosen in fitted.transformers_:
            yield transformer, every[_positions(chosen, names)]
    elif isinstance(fitted, FeatureUnion):
        yield from ((transformer, every) for _, transformer in fitted.transformer_list)
    elif isinstance(fitted, Pipeline):
        for _, step in fitted.steps:
            yield step, every
            if not _keeps_columns(unfrozen(step)):
                break
    elif hasattr(fitted, "estimators_features_"):
        yield from zip(fitted.estimators_, fitted.estimators_features_, strict=True)
    else:
        parts = [getattr(fitted, name, None) for name in _FITTED_PARTS]
        parts.extend(getattr(fitted, "estimators_", []))
        parts += [pair.estimator for pair in getattr(fitted, "calibrated_classifiers_", [])]
        yield from ((part, every) for part in parts if isinstance(part, BaseEstimator))


def _keeps_columns(step: Any) -> bool:
    """Whether a Pipeline's step hands on each column in its place."""
    return step in (None, "passthrough") or isinstance(step, _COLUMNWISE_STEPS)


def _score_per_class(scores: np.ndarray) -> np.ndarray:
    return scores if scores.ndim == 2 else scores[:, None] * [-0.5, 0.5]


def _positions(chosen: Any, names: list[str]) -> np.ndarray:
    """The columns that a ColumnTransformer's selection stands for."""
    if isinstance(chosen, slice):
        start = names.index(chosen.start) if isinstance(chosen.start, str) else chosen.start
        stop = names.index(chosen.stop) + 1 if isinstance(chosen.stop, str) else chosen.stop
        return np.arange(len(names))[start : stop : chosen.step]
    keys = np.atleast_1d(chosen)
    if keys.dtype.kind in "biu":
        return keys
    return np.array([names.index(key) for key in keys], dtype=np.intp)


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
    if (weight != np.rint(weight)).any() or weight.sum() > MAX_REPEATED_ROWS:
        raise ValueError(
            f"{type(estimator).__name__} takes no `sample_weight`, so weights must be whole "
            f"numbers, which repeat rows, and sum to at most {MAX_REPEATED_ROWS:,}."
        )
    return np.arange(len(weight)).repeat(weight.astype(np.intp))
