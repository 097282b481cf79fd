"""A regressor's `noise_model_`, from residuals as large as those of rows that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.utils import Bunch

from softwood.core.tree import Tree
from softwood.data.dataset import Dataset
from softwood.propagation.dense import node_memberships, shares_at_splits
from softwood.uncertainty.noise import fit_noise, with_exposure
from softwood.uncertainty.standard_errors import prediction_errors

# The sample grows slowly past this size, so that it stays a small part of the work of a fit.
_FULLY_USED_ROWS = 2000
_ROWS_PER_FURTHER_ROW = 40

# A split that was searched for hides more noise than its parameters do: this many rows' worth.
_SEARCH_ALLOWANCE = 1.0
# Choosing a side for a label hides about half as much as fitting its mean would.
_PLACING_ALLOWANCE = 0.5
_MAX_LEVERAGE = 0.6
# So many rows hide only a twentieth of the variance around their mean.
_SHARED_ROWS = 20


def fit_noise_model(
    tree: Tree,
    train: Dataset,
    outputs_of: Callable[[np.ndarray], np.ndarray],
    exposure: np.ndarray | None,
    covariance_root: np.ndarray | None,
    out_of_bag: np.ndarray | None,
    leverages: np.ndarray | None,
) -> tuple[Bunch, np.ndarray]:
    """Model the noise of each output, given one of three ways to undo the fit's shrinking of it.

    Parameters
    ----------
    outputs_of : callable
        From some of the rows' indices to their outputs before the link.
    exposure : (n_rows,) array or None
        The weights in the user's units, if they differ.
    covariance_root : array or None
        As `softwood.uncertainty.standard_errors` defines it.
    out_of_bag : (n_rows, n_outputs) array or None
        Each row's output before the link, from members that have not seen it; NaN if all have.
    leverages : (n_rows,) array or None
        The share of each row's own noise that the fit has followed.

    Returns
    -------
    model : Bunch
        ``outputs``, a list of what `softwood.uncertainty.noise.fit_noise` returns, for a row drawn
        in proportion to its weight; ``by_exposure``, the same for a row of known exposure, or an
        empty list; and ``tested``, the columns in which an unknown value widens an interval.
    std : (n_outputs,) array
        The root mean square residual.
    """

    def fit(whole: _NoiseRows, exposure: np.ndarray | None) -> tuple[list[Bunch], np.ndarray]:
        drawn = whole.thinned()
        supports = _supports(train.target, train.target[drawn.rows], drawn.counts)
        if out_of_bag is not None and not np.isnan(out_of_bag[drawn.rows, 0]).all():
            drawn = drawn.take(~np.isnan(out_of_bag[drawn.rows, 0]))
        output = outputs_of(drawn.rows)
        if out_of_bag is not None:
            output = _unseen(output, out_of_bag[drawn.rows], drawn.counts, train.groups is not None)
        prediction = tree.link.inverse(output)
        # The noise of a mean over some exposure falls as its root. The scale learns any departure.
        precision = 1.0 if exposure is None else np.sqrt(exposure[drawn.rows, None])
        residual = (train.target[drawn.rows] - prediction) * precision
        n_effective = whole.weight.sum()
        if train.groups is not None:
            design_effect = max(drawn.design_effect(train.groups, one) for one in residual.T)
            n_effective /= 1 + (design_effect - 1) * len(whole.rows) / len(drawn.rows)
            drawn = replace(drawn, counts=drawn.counts / design_effect)
        sample = replace(train.take(drawn.rows), weight=drawn.weight)
        if leverages is not None:
            residual /= 1 - np.minimum(leverages[drawn.rows, None], _MAX_LEVERAGE)
        if covariance_root is not None:
            errors = prediction_errors(tree, covariance_root, sample.values, output) * precision
            leverage = _leverage(errors, _root_mean_square(residual, sample.weight))
            leverage += _SEARCH_ALLOWANCE * len(tree.splits) / n_effective
            leverage += _label_leverage(tree, sample, drawn.counts, n_effective)[:, None]
            residual /= 1 - np.minimum(leverage, _MAX_LEVERAGE)
            if 2 * len(tree.leaves) > whole.counts.sum():
                unseen = output + _without_lone_leaves(tree, sample.values, drawn.counts)
                missed = (sample.target - tree.link.inverse(unseen)) * precision
                residual = np.where(unseen == output, residual, missed)
        if exposure is not None:
            columns, values = with_exposure(sample.columns, sample.values, exposure[drawn.rows])
            sample = replace(sample, columns=columns, values=values)
        by_output = zip(sample.target.T, prediction.T, residual.T, supports, strict=True)
        noises = [fit_noise(sample, drawn.counts, *arrays) for arrays in by_output]
        return noises, _root_mean_square(residual, sample.weight)

    noises, std = fit(_NoiseRows.by_weight(train), None)
    model = Bunch(outputs=noises, by_exposure=[], tested=np.unique(tree.column[tree.splits]))
    if exposure is not None:
        model.by_exposure, _ = fit(_NoiseRows.alike(train), exposure)
    return model, std


@dataclass(frozen=True)
class _NoiseRows:
    """Some rows of a training set.

    Attributes
    ----------
    rows : (n_rows,) int
    relative_weight : (n_rows,) float
    counts : (n_rows,) float
        The independent observations in each; less than one among the rows of a group.
    """

    rows: np.ndarray
    relative_weight: np.ndarray
    counts: np.ndarray

    @classmethod
    def by_weight(cls, data: Dataset) -> Self:
        """The distinct rows, each with the weight of all that equal it."""
        distinct = data.distinct
        return cls(distinct.first, distinct.weight / distinct.weight.max(), distinct.counts)

    @classmethod
    def alike(cls, data: Dataset) -> Self:
        """All rows, each with the same weight, since its own is an exposure."""
        distinct = data.distinct
        rows = np.lexsort([data.weight, distinct.of_row])
        counts = np.minimum(distinct.counts / np.bincount(distinct.of_row), 1)
        return cls(rows, np.ones(len(rows)), counts[distinct.of_row[rows]])

    @property
    def weight(self) -> np.ndarray:
        """The weights, scaled to sum to the effective number of observations."""
        weight = self.relative_weight
        return weight * (weight.sum() / (np.square(weight) / self.counts).sum())

    def take(self, which: np.ndarray) -> Self:
        return type(self)(self.rows[which], self.relative_weight[which], self.counts[which])

    def thinned(self) -> Self:
        """A systematic sample in random order, which keeps the rows of many observations."""
        share = _FULLY_USED_ROWS / len(self.rows) + 1 / _ROWS_PER_FURTHER_ROW
        chance = np.minimum(share * np.maximum(self.counts, 1), 1)
        drawn = np.flatnonzero(np.diff(np.rint(chance.cumsum()), prepend=0))
        weighted = replace(self, relative_weight=self.relative_weight / chance)
        return weighted.take(np.random.default_rng(0).permutation(drawn))

    def design_effect(self, groups: np.ndarray, residual: np.ndarray) -> float:
        """By how many times agreement within groups raises the variance of the mean residual."""
        terms = self.relative_weight * residual / (np.abs(residual).max() or 1)
        between = np.square(np.bincount(groups[self.rows], terms)).sum()
        return max(between / ((np.square(terms) / self.counts).sum() or 1), 1)


def _unseen(
    output: np.ndarray, out_of_bag: np.ndarray, counts: np.ndarray, has_groups: bool
) -> np.ndarray:
    """The out-of-bag outputs, except where many independent rows share their `output`.

    No one row decides that, and the members' small differences would blur a discrete target.
    """
    cell = np.unique(output[:, 0], return_inverse=True)[1]
    is_shared = (np.bincount(cell, counts)[cell] >= _SHARED_ROWS) & (not has_groups)
    return np.where(is_shared[:, None] | np.isnan(out_of_bag), output, out_of_bag)


def _without_lone_leaves(tree: Tree, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How each row's output changes if each leaf of one observation takes its sibling's value.

    Such a leaf leaves no residual to enlarge, and would not exist without its row.
    """
    memberships = node_memberships(tree, shares_at_splits(tree, values))
    pairs = tree.children[tree.splits]
    nodes, siblings = pairs.ravel(), pairs[:, ::-1].ravel()
    is_lone = memberships[nodes] @ counts < 1.5
    return memberships[nodes].T @ ((tree.value[siblings] - tree.value[nodes]) * is_lone[:, None])


def _root_mean_square(residual: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weighted root mean square of each output. With `hypot`, no square overflows."""
    return np.hypot.reduce(residual * np.sqrt(weight / weight.sum())[:, None])


def _leverage(errors: np.ndarray, noise_std: np.ndarray) -> np.ndarray:
    """The share of each row's own noise that the fit has followed, as (n_rows, n_outputs)."""
    total = np.hypot(errors, noise_std)
    return np.square(errors / np.where(total > 0, total, 1))


def _label_leverage(
    tree: Tree, sample: Dataset, counts: np.ndarray, n_effective: float
) -> np.ndarray:
    """Each row's leverage through its labels, whose shares the covariance takes as given.

    A split places a label by the label's rows that reach it, and each has its part in that.
    """
    leverage = np.zeros(len(sample))
    splits = np.flatnonzero(tree.is_categorical)
    if not len(splits):
        return leverage
    memberships = node_memberships(tree, shares_at_splits(tree, sample.values))
    for split in splits:
        n_labels = sample.columns.n_categories[tree.column[split]]
        # A missing value takes one more code.
        codes = np.fmin(sample.values[:, tree.column[split]], n_labels).astype(np.intp)
        reached = memberships[split] * sample.weight
        totals = np.bincount(codes, reached)[codes]
        leverage += memberships[split] * reached / np.where(totals > 0, totals, 1)
    return leverage / counts * (_PLACING_ALLOWANCE * sample.weight.sum() / n_effective)


def _supports(target: np.ndarray, drawn: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The min and the max value that each output can take, as (n_outputs, 2)."""
    low, high = _lower_limits(target, drawn, counts), -_lower_limits(-target, -drawn, counts)
    is_proportion = (low >= 0) & (target.max(axis=0) <= 1)
    return np.column_stack([low, np.where(is_proportion, np.minimum(high, 1), high)])


def _lower_limits(target: np.ndarray, drawn: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The min target if several observations share it; else half of it, unless it is negative."""
    low = target.min(axis=0)
    is_shared = counts @ (drawn == low) > 1.5
    return np.where(is_shared, low, np.where(low >= 0, low / 2, -np.inf))
