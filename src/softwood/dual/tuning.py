"""The held-out error of dual bagging, and the noise level that makes it least."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch
from sklearn.utils.class_weight import compute_class_weight

from softwood.core.columns import Columns
from softwood.core.pruning import first_minimum
from softwood.data.dataset import Dataset, FitData, class_indices, read_weights
from softwood.data.folds import weighted_folds
from softwood.dual import inner
from softwood.dual.search import refine_by_column, search_level
from softwood.utils.resampling import take_rows

# One number is being tuned, and more rows than this would hardly move it.
MOST_ROWS_PER_FOLD = 2000


class Rows(NamedTuple):
    """The arguments of a foreign estimator's `fit`. Weights and groups may be None."""

    table: Any
    target: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None

    @classmethod
    def read(cls, table: Any, target: np.ndarray, sample_weight: Any, groups: Any) -> Self:
        if groups is not None and len(groups := np.asarray(groups)) != len(target):
            raise ValueError(f"`groups` has {len(groups)} entries, but X has {len(target)} rows.")
        weight = None if sample_weight is None else read_weights(sample_weight, len(target))
        return cls(table, target, weight, groups)

    @property
    def counts(self) -> np.ndarray:
        return np.ones(len(self.target)) if self.weight is None else self.weight

    def take(self, rows: np.ndarray, weight: np.ndarray) -> "Rows":
        groups = None if self.groups is None else self.groups[rows]
        given = None if self.weight is None else weight
        return Rows(take_rows(self.table, rows), self.target[rows], given, groups)


class HeldOut(NamedTuple):
    """Rows that a model has not seen, and its outputs on them under any deviations of the noise."""

    outputs: Callable[[np.ndarray], np.ndarray]
    target: np.ndarray  # (n_rows, n_outputs), or one column per class
    weight: np.ndarray

    @classmethod
    def of(
        cls, fitted: Any, outputs: Callable[[np.ndarray], np.ndarray], unseen: Rows, every: Rows
    ) -> Self:
        if not is_classifier(fitted):
            return cls(outputs, unseen.target.reshape(len(unseen.target), -1), unseen.counts)
        target = unseen.target[:, None] == fitted.classes_
        weight = unseen.counts * _class_weights(inner.class_weight_of(fitted), unseen, every)
        if hasattr(fitted, "predict_proba"):
            return cls(outputs, target, weight)
        # Scores and votes are no probabilities, so only the decisions that they lead to are judged.
        decisions = np.eye(len(fitted.classes_))
        return cls(lambda noise: decisions[outputs(noise).argmax(axis=1)], target, weight)


def choose_noise(
    held_out: list[HeldOut], scales: np.ndarray, per_column: bool
) -> tuple[float | np.ndarray, Bunch]:
    """The best level or levels, and the errors of the shared levels that were tried."""
    total = sum(part.weight.sum() for part in held_out)
    if not total or not scales.any():
        none = np.zeros(len(scales)) if per_column else 0.0
        return none, Bunch(noise=np.empty(0), error=np.empty(0))
    # Errors are taken in this unit, so that no square overflows.
    unit = max(float(np.abs(part.target).max()) for part in held_out) or 1.0

    def error(levels: float | np.ndarray) -> float:
        summed = 0.0
        for outputs, target, weight in held_out:
            residuals = outputs(levels * scales).reshape(target.shape) - target.astype(np.float64)
            summed += weight @ np.square(residuals / unit).sum(axis=1)
        return summed / total

    levels, errors = search_level(error)
    best = float(levels[first_minimum(errors)])
    with np.errstate(over="ignore"):
        path = Bunch(noise=levels, error=errors * unit * unit)
    if per_column:
        return refine_by_column(error, best, np.flatnonzero(scales), len(scales)), path
    return best, path


def held_out_folds(
    rows: Rows, values: np.ndarray, classes: np.ndarray | None, cv: Any, random_state: Any
) -> Iterator[tuple[Rows, Rows]]:
    """The rows to fit on and to hold out, fold by fold. `values` is the table as numbers."""
    kept = rows.counts > 0
    source, target = np.flatnonzero(kept), rows.target[kept]
    target = target.reshape(len(target), -1) if classes is None else class_indices(target, classes)
    n_classes = 0 if classes is None else len(classes)
    data = Dataset(values[kept], target, rows.counts[kept], Columns(()), n_classes)
    for seen, unseen in weighted_folds(cv, random_state, FitData(data, None, rows.groups, kept)):
        # Many classifiers refuse a single class, and noise would change nothing in the others.
        if n_classes and np.ptp(target[seen.rows]) == 0:
            continue
        thinned = slice(None, None, -(-len(unseen.rows) // MOST_ROWS_PER_FOLD))
        yield (
            rows.take(source[seen.rows], seen.weight),
            rows.take(source[unseen.rows[thinned]], unseen.weight[thinned]),
        )


def _class_weights(given: Any, unseen: Rows, every: Rows) -> np.ndarray | float:
    """The weight that the estimator gives the class of each unseen row."""
    if given is None:
        return 1.0
    if isinstance(given, dict):
        return np.array([given.get(label, 1.0) for label in unseen.target.tolist()])
    labels, counts = every.target[every.counts > 0], every.counts[every.counts > 0]
    classes = np.unique(labels)
    weights = compute_class_weight(given, classes=classes, y=labels, sample_weight=counts)
    return (unseen.target[:, None] == classes) @ weights
