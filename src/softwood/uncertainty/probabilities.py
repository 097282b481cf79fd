"""Intervals for the true probability of each class, in a leaf and in a row.

A standard error is read as so many rows, and gives their Wilson interval, which stays sound where
a class has no row at all. A row's interval also allows for the misfit, by which the true log-odds
differ among rows that the tree treats alike.
"""

import math
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtri

from softwood.core.columns import Column
from softwood.core.links import IDENTITY, SOFTMAX, Link
from softwood.core.tree import Tree
from softwood.data.dataset import Dataset
from softwood.propagation.prediction import leaf_memberships, main_leaves, outputs
from softwood.uncertainty.standard_errors import column_norms, standard_errors
from softwood.utils.blocks import row_blocks

LEAF_CONFIDENCE = 0.9

# The standard errors take the splits as given, though the rows chose those too, and the misfit is
# only what single columns show. `benchmarks/risks.py` measures the coverage that results.
_WIDENING = 1.3
# Within a leaf, each column's rows fall into this many bins, beside one for unknown values.
_N_BINS = 4
# Columns are often correlated, and would count the same misfit many times.
_MAX_COLUMNS = 10
# A chi-square counts from this many standard deviations above chance.
_CHANCE = 0.5
_MAX_ROWS, _MIN_ROWS, _MAX_CELLS = 20_000, 2000, 1 << 22
_EDGE = 1e-7


def row_intervals(classifier: Any, tree: Tree, values: np.ndarray, confidence: float) -> np.ndarray:
    """(n_rows, n_classes, 2) bounds for rows that are encoded for `tree`, the classifier's own."""
    output, errors = (
        outputs(tree, values),
        standard_errors(tree, classifier.covariance_root_, values),
    )
    n_rows = leaf_memberships(tree, values) @ _leaf_rows(classifier) / len(tree.roots)
    z = _WIDENING * ndtri(0.5 + confidence / 2)
    bounds = _wilson_bounds(tree.link, output, errors, n_rows, z)
    centre = logit(tree.link.probabilities(output).clip(_EDGE, 1 - _EDGE))[..., None]
    reach = np.hypot(logit(bounds.clip(_EDGE, 1 - _EDGE)) - centre, z * classifier.misfit_std_)
    low, high = np.minimum(expit(centre - reach), bounds), np.maximum(expit(centre + reach), bounds)
    return np.stack([low[..., 0], high[..., 1]], axis=-1)


def leaf_intervals(classifier: Any) -> np.ndarray:
    """(n_leaves, n_classes, 2) bounds on each leaf's value, with any other trees at their means."""
    tree = classifier.tree_
    roots, n_leaves = tree.root_of[tree.leaves], len(tree.leaves)
    shares = tree.weight[tree.leaves] / tree.weight[roots]
    memberships = np.where(roots[:, None] == roots, np.eye(n_leaves), shares)
    errors = column_norms(classifier.covariance_root_[:, :, :n_leaves] @ memberships.T).T
    output, z = memberships @ tree.value[tree.leaves], _WIDENING * ndtri(0.5 + LEAF_CONFIDENCE / 2)
    return _wilson_bounds(tree.link, output, errors, _leaf_rows(classifier), z)


def _leaf_rows(classifier: Any) -> np.ndarray:
    """The summed membership of each leaf's observations."""
    tree = classifier.tree_
    shares = tree.weight[tree.leaves] / tree.weight[tree.root_of[tree.leaves]]
    return shares * classifier.n_observations_


def _wilson_bounds(
    link: Link, output: np.ndarray, errors: np.ndarray, max_rows: np.ndarray, z: float
) -> np.ndarray:
    """From outputs before the link, their standard errors, and the rows that they can rest on."""
    p = link.probabilities(output)
    variance = p * (1 - p)
    if link == SOFTMAX:
        squares = np.square(p * errors)
        of_others = np.sqrt(squares.sum(axis=1, keepdims=True) - squares) / (1 - p + _EDGE)
        errors = np.hypot(errors, of_others)
    if link == IDENTITY:
        per_row = np.square(errors) / np.maximum(variance, errors + _EDGE)
    else:
        per_row = np.square(errors) * variance
    # This is z² / n.
    t = z**2 * np.maximum(per_row, 1 / max_rows[:, None])
    half = np.sqrt(t * variance + np.square(t) / 4)
    low, high = ((p + t / 2 + side * half) / (1 + t) for side in (-1, 1))
    return np.stack([low.clip(0, p), high.clip(p, 1)], axis=-1)


def misfit_std(tree: Tree, train: Dataset) -> float:
    """The standard deviation of the log-odds that single columns still explain within the leaves.

    In a cell of rows with the information H, a misfit of variance t adds t H to the chi-square of
    the residuals' sum.
    """
    distinct, n_columns = train.distinct, len(train.columns)
    n_rows = np.clip(_MAX_CELLS // (n_columns * train.n_classes), _MIN_ROWS, _MAX_ROWS)
    taken = np.random.default_rng(0).permutation(len(distinct.first))[:n_rows]
    values, target = train.values[distinct.first[taken]], train.target[distinct.first[taken]]
    counts, weight = distinct.counts[taken], distinct.weight[taken] / distinct.weight.max()
    weight = weight * (1 if train.class_weight is None else train.class_weight[target])
    classes = np.arange(train.n_classes)[-train.n_outputs - (train.n_classes > 2) :]
    predicted = tree.link.probabilities(outputs(tree, values))[:, classes].T
    residuals = weight * ((target == classes[:, None]) - predicted)
    slopes = weight * predicted * (1 - predicted)
    variances = slopes * weight / counts
    leaves = tree.leaves.searchsorted(main_leaves(tree, values)[:, 0])
    n_cells = (leaves.max() + 1) * (_N_BINS + 1)
    excesses = np.zeros(n_columns)
    for block in row_blocks(n_columns, len(values)):
        indices = range(n_columns)[block]
        bins = np.array([_bins(train.columns[index], values[:, index]) for index in indices])
        cells = bins + leaves * (_N_BINS + 1) + np.arange(len(bins))[:, None] * n_cells
        chi_squares, df, information = np.zeros((3, len(bins)))
        for per_row in zip(residuals, slopes, variances, strict=True):
            residual, slope, variance = (_cell_sums(cells, part, n_cells) for part in per_row)
            # One observation's worth keeps a cell of nearly certain rows from deciding alone.
            floor = variance + 0.25 * (weight.sum() / counts.sum()) ** 2 + 1e-300
            chi_squares += (np.square(residual) / floor).sum(axis=1)
            df += (variance / floor).sum(axis=1)
            information += (np.square(slope) / floor).sum(axis=1)
        df_left = np.maximum(df - (leaves.max() + 1) * len(classes), 0)
        excesses[block] = (chi_squares - df_left - _CHANCE * np.sqrt(2 * df_left)) / (
            information + 1
        )
    return math.sqrt(np.sort(excesses.clip(0))[-_MAX_COLUMNS:].sum())


def _bins(column: Column, x: np.ndarray) -> np.ndarray:
    """Quartiles or, for a category, its commonest labels and the rest."""
    is_known = np.isfinite(x)
    if column.kind == "category":
        ranks = np.argsort(np.negative(column.shares), kind="stable").argsort()
        bins = ranks.clip(max=_N_BINS - 1)[np.where(is_known, x, 0).astype(np.intp)]
    else:
        step = max(len(column.quantiles) // _N_BINS, 1)
        bins = np.searchsorted(column.quantiles[step:-1:step][: _N_BINS - 1], x)
    return np.where(is_known, bins, _N_BINS)


def _cell_sums(cells: np.ndarray, per_row: np.ndarray, n_cells: int) -> np.ndarray:
    sums = np.bincount(cells.ravel(), np.tile(per_row, len(cells)), len(cells) * n_cells)
    return sums.reshape(len(cells), n_cells)
