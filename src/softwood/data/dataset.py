"""Encoded rows with their targets and weights, and the checks that those pass on the way in."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from softwood.core.columns import Columns
from softwood.core.labels import is_missing
from softwood.data.cells import unmasked
from softwood.data.frames import warn_if_misaligned
from softwood.data.merging import DistinctRows
from softwood.data.spelling import find_respelling

MAX_CLASSES = 1000


@dataclass(frozen=True)
class Dataset:
    """Rows of positive weight, ready for a stage. Its arrays may be the caller's: never write.

    Attributes
    ----------
    values : (n_rows, n_columns) float
        As `Columns` encodes them.
    target : (n_rows, n_outputs) float, or (n_rows,) int class indices
    weight : (n_rows,) float
        How many rows each stands for, before class weights.
    columns : Columns
    n_classes : int
        Zero in regression.
    class_weight : (n_classes,) float or None
    groups : (n_rows,) int or None
        The user's groups, numbered from zero.
    merged : DistinctRows or None
        Set by `counted`, in rows that are to be fitted.
    offset : (n_rows, n_outputs) float or None
        What is added to each row's outputs, before the link.
    """

    values: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    columns: Columns
    n_classes: int = 0
    class_weight: np.ndarray | None = None
    groups: np.ndarray | None = None
    merged: DistinctRows | None = None
    offset: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def n_outputs(self) -> int:
        """The number of targets, or of class probabilities that can vary freely."""
        return max(self.n_classes - 1, 1) if self.n_classes else self.target.shape[1]

    @property
    def distinct(self) -> DistinctRows:
        assert self.merged is not None
        return self.merged

    @property
    def counts(self) -> np.ndarray:
        """Each row's part, by weight, of the observations that it and its equals hold."""
        distinct = self.distinct
        return distinct.counts[distinct.of_row] * (self.weight / distinct.weight[distinct.of_row])

    def counted(self, groups: np.ndarray | None = None) -> Self:
        """The same rows in the given groups, with the observations that they hold worked out."""
        if groups is not None:
            groups = np.unique(groups.astype(str), return_inverse=True)[1]
        inputs = self.values if self.offset is None else np.hstack([self.values, self.offset])
        merged = DistinctRows.of(inputs, self.target, self.weight, groups)
        return replace(self, groups=groups, merged=merged)

    def take(self, rows: np.ndarray | slice) -> Self:
        """Some rows, to be scored."""
        values, target, weight = self.values[rows], self.target[rows], self.weight[rows]
        taken = replace(self, values=values, target=target, weight=weight, groups=None, merged=None)
        return taken if self.offset is None else replace(taken, offset=self.offset[rows])

    def part(self, rows: np.ndarray, weight: np.ndarray) -> Self:
        """Some rows with new weights, to be fitted. They are counted as in the whole table."""
        return replace(self.take(rows), weight=weight, merged=self.distinct.among(rows, weight))

    def loss_weight(self) -> np.ndarray:
        """Each row's weight in the loss. Class weights move it about but keep its total."""
        if self.class_weight is None:
            return self.weight
        weight = self.weight * self.class_weight[self.target]
        return weight * (self.weight.sum() / weight.sum()) if weight.any() else self.weight


@dataclass(frozen=True)
class FitData:
    """The checked arguments of `fit`.

    Attributes
    ----------
    train : Dataset
    validation : Dataset or None
        The user's pruning set.
    groups : array or None
        One per row that the user passed.
    kept : bool array
        Which of the user's rows have a positive weight, and so are in `train`.
    table : array or frame
        `X` as the user passed it, which a splitter may read.
    """

    train: Dataset
    validation: Dataset | None
    groups: np.ndarray | None
    kept: np.ndarray
    table: Any


def read_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    """Whole weights may be counts, and are kept; others are scaled to their effective number.

    >>> read_weights([2, 0, 1], 3), read_weights([0.1, 0.1], 2)
    (array([2., 0., 1.]), array([1., 1.]))
    """
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weight = _as_floats(np.asarray(unmasked(sample_weight)), name)
    if weight.shape != (n_rows,):
        raise ValueError(f"{name} has shape {weight.shape}, but X has {n_rows} rows.")
    if (weight < 0).any():
        row = int(np.argmax(weight < 0))
        raise ValueError(f"{name} must not be negative; row {row} has {weight[row]}.")
    if not weight.any():
        raise ValueError(f"{name} is zero in all rows; at least one weight must be non-zero.")
    # Past 2**53 every float is whole, and none is a count.
    if weight.max() < 2**53 and (weight == np.rint(weight)).all():
        return weight
    weight = weight / weight.max()
    return weight * (weight.sum() / np.square(weight).sum())


def read_offset(offset: Any, table: Any, n_outputs: int, name: str = "offset") -> np.ndarray:
    """One number for all rows, or one for each row and output, as (n_rows, n_outputs)."""
    warn_if_misaligned(table, offset, name)
    shape = table.shape[0], n_outputs
    given = np.full(shape, offset) if np.isscalar(offset) else np.asarray(unmasked(offset))
    if given.shape not in (shape, shape[: 1 + (n_outputs > 1)]):
        raise ValueError(
            f"{name} has shape {given.shape}, but X has {shape[0]} rows and the model has "
            f"{n_outputs} output{'s' * (n_outputs > 1)} before the link."
        )
    return _as_floats(given, name).reshape(shape)


def read_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """The user's groups as an array with one entry per row, or None."""
    if groups is None:
        return None
    groups = np.asarray(groups)
    if len(groups) != n_rows:
        raise ValueError(f"`groups` has {len(groups)} entries, but X has {n_rows} rows.")
    return groups


def read_numeric_target(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    """A regression target as floats of one or two dimensions."""
    return _as_floats(_read_target(y, n_rows, name), name)


def read_class_target(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    """A classification target as a one-dimensional array of labels."""
    target = column_or_1d(_read_target(y, n_rows, name), warn=True)
    if target.dtype == object:
        distinct = set(target.tolist())
        is_text = {isinstance(label, str) for label in distinct}
        if len(is_text) > 1:
            raise ValueError(f"{name} mixes text with other labels: {sorted(distinct, key=str)}.")
        if is_text == {False}:
            target = np.array(target.tolist())
            if target.dtype == object:
                raise ValueError(
                    f"Unknown label type: {name} holds {target[0]!r}, of type "
                    f"{type(target[0]).__name__}. Convert the classes to text or whole numbers."
                )
    if target.dtype.kind in "fOc" and not isinstance(target[0], str):
        check_classification_targets(target)
    return target


def find_classes(labels: np.ndarray) -> np.ndarray:
    """The sorted classes of a target from `read_class_target`."""
    if labels.dtype == object:
        classes = np.array(sorted(set(labels.tolist())), dtype=object)
    else:
        classes = np.unique(labels)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            "For a numeric target, use a regressor."
        )
    if pair := find_respelling(classes.tolist()):
        raise ValueError(
            f"y holds both {pair[0]!r} and {pair[1]!r}, which differ only in case, padding or "
            "Unicode form. Spell them alike or, if they are different classes, rename one."
        )
    return classes


def class_indices(labels: np.ndarray, classes: np.ndarray, name: str = "y") -> np.ndarray:
    """The place of each label among the sorted classes."""
    # A binary search is several times as fast as a dictionary, but objects may have no order.
    if labels.dtype.kind == classes.dtype.kind != "O":
        places = classes.searchsorted(labels)
        if (classes.take(places, mode="clip") == labels).all():
            return places
    index = {label: code for code, label in enumerate(classes.tolist())}
    try:
        return np.fromiter(map(index.__getitem__, labels.tolist()), np.intp, len(labels))
    except KeyError as error:
        raise ValueError(f"{name} holds the class {error}, which no training row has.") from None


def _read_target(y: Any, n_rows: int, name: str) -> np.ndarray:
    if y is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise TypeError(f"{name} is sparse; pass a dense target.")
    target = np.asarray(unmasked(y))
    if isinstance(y, list | tuple) and target.dtype.kind == "U":
        # NumPy turns a NaN or a number among texts into text.
        given = np.array(y, dtype=object)
        target = target if all(isinstance(label, str) for label in set(given.flat)) else given
    if target.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions; it has shape {target.shape}.")
    if len(target) != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} and {len(target)} rows."
        )
    if target.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} is complex.")
    _refuse_missing(target, name)
    return target


def _as_floats(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind in "Mm":
        raise ValueError(f"{name} holds dates or durations; convert it to numbers.")
    try:
        array = array if array.dtype.kind == "c" else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from None
    return check_array(array, ensure_2d=False, input_name=name)


def _refuse_missing(target: np.ndarray, name: str) -> None:
    cause = "a missing value (NaN)"
    if target.dtype == object and any(map(_is_missing_or_blank, set(target.flat))):
        bad = np.vectorize(_is_missing_or_blank)(target)
    elif target.dtype.kind in "UT":
        bad = np.strings.isspace(target) | (target == "")
    elif target.dtype.kind in "fMm":
        bad = ~np.isfinite(target)
        cause = "infinity" if np.isinf(target[bad][:1]).any() else cause
    else:
        return
    if bad.any():
        raise ValueError(f"Input {name} contains {cause}, first in row {np.argwhere(bad)[0, 0]}.")


def _is_missing_or_blank(label: Any) -> bool:
    return not label.strip() if isinstance(label, str) else is_missing(label)
