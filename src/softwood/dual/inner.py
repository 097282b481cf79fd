"""What dual bagging has to know of the estimator that it wraps."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from softwood.core.columns import Columns

# Where scikit-learn's searches and other meta-estimators keep the one model that they fitted.
_FITTED_PARTS = ("best_estimator_", "regressor_", "estimator_")
_COLUMNWISE_STEPS = (OneToOneFeatureMixin, SimpleImputer, KNNImputer, FunctionTransformer)


def unfrozen(estimator: Any) -> Any:
    while isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    return estimator


def is_frozen(estimator: Any) -> bool:
    """Whether fitting leaves the part that predicts as it is."""
    return isinstance(_last_step(estimator), FrozenEstimator)


def class_weights(fitted: Any, counts: np.ndarray) -> np.ndarray:
    """The relative weight that a classifier gives each of its classes, which have these counts."""
    given = getattr(unfrozen(_last_step(unfrozen(fitted))), "class_weight", None)
    if isinstance(given, dict):
        return np.array([given.get(label, 1.0) for label in fitted.classes_.tolist()])
    if given in ("balanced", "balanced_subsample"):
        return 1 / np.where(counts > 0, counts, np.inf)
    return np.ones(len(counts))


def has_scores(estimator: Any) -> bool:
    """Whether a classifier has a decision function with one score per class, or one for two."""
    last = unfrozen(_last_step(unfrozen(estimator)))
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


def _last_step(estimator: Any) -> Any:
    while isinstance(estimator, Pipeline):
        estimator = estimator.steps[-1][1]
    return estimator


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
