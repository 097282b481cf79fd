"""Standard errors of a fuzzy tree's outputs, by the delta method, with its shape as given.

A leaf has one parameter per output, its value. A split has two, which shift and stretch its share v
on the ramp: ``dv = shift + stretch (v - 1/2)``. With j the derivative of output k in all of them::

    standard error = |covariance_root[k] @ j|

`covariance_root` is (n_outputs, P, P), where P is ``n_leaves + 2 n_splits``. With more than two
classes it covers the leaves alone, and P is `n_leaves`.
"""

import numpy as np

from softwood.core.columns import Column, Columns
from softwood.core.splits import NEW_LABEL
from softwood.core.tree import Tree
from softwood.propagation.dense import (
    branching_of,
    node_memberships,
    share_slopes,
    shares_at_splits,
)
from softwood.propagation.prediction import outputs
from softwood.utils.blocks import row_blocks

_MAX_STAND_INS = 32


def output_jacobian(tree: Tree, values: np.ndarray) -> np.ndarray:
    """Each output's derivatives at each encoded row, as (n_outputs, n_parameters, n_rows).

    The parameters are the values of `tree.leaves`, the shifts of `tree.splits`, and their
    stretches.
    """
    shares = shares_at_splits(tree, values)
    memberships = node_memberships(tree, shares)
    off_centre = shares - 0.5
    shifts = share_slopes(branching_of(tree), shares, memberships, tree.value)
    shifts *= np.abs(off_centre) < 0.5
    leaves = np.broadcast_to(memberships[tree.leaves], (len(shifts), len(tree.leaves), len(values)))
    return np.concatenate([leaves, shifts, shifts * off_centre], axis=1)


def standard_errors(tree: Tree, covariance_root: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The standard error of each output before the link, as (n_rows, n_outputs)."""
    n_outputs, n_parameters = covariance_root.shape[:2]
    errors = np.empty((len(values), n_outputs))
    for rows in row_blocks(len(values), n_outputs * n_parameters):
        jacobian = output_jacobian(tree, values[rows])[:, :n_parameters]
        errors[rows] = column_norms(covariance_root @ jacobian).T
    return errors


def prediction_errors(
    tree: Tree, covariance_root: np.ndarray, values: np.ndarray, output: np.ndarray
) -> np.ndarray:
    """The standard errors after the link, given the rows' (n_rows, n_outputs) `output` before."""
    return standard_errors(tree, covariance_root, values) * tree.link.slope(output)


def column_norms(matrices: np.ndarray) -> np.ndarray:
    """Lengths along the middle axis of (n_outputs, n_terms, n_rows). No square overflows."""
    # `np.hypot.reduce` gives the same lengths, but several times as slowly.
    largest = np.maximum(matrices.max(axis=(1, 2)), -matrices.min(axis=(1, 2)))
    # Scaling by a power of two is exact, so a row's length does not depend on its batch.
    factor = np.ldexp(1.0, -np.frexp(largest)[1].clip(-1000, 1000))
    scaled = matrices * factor[:, None, None]
    return np.sqrt(np.einsum("ktr,ktr->kr", scaled, scaled)) / factor[:, None]


def spread_of_unknowns(
    tree: Tree, columns: Columns, indices: np.ndarray, values: np.ndarray, prediction: np.ndarray
) -> np.ndarray:
    """How far each (n_rows, n_outputs) prediction would move if its unknown values were known.

    This is the root mean square change when known values stand in for an unknown one, in a column
    at one of the `indices`. Several such columns add in quadrature.
    """
    spread = np.zeros_like(prediction)
    cells = values[:, indices]
    was_complete = np.array([not columns[index].has_missing for index in indices], dtype=bool)
    is_unknown = (cells == NEW_LABEL) | (np.isnan(cells) & was_complete)
    for place in np.flatnonzero(is_unknown.any(axis=0)):
        rows, index = np.flatnonzero(is_unknown[:, place]), indices[place]
        stand_ins = _stand_ins(columns[index])
        copies = values[rows].repeat(len(stand_ins), axis=0)
        copies[:, index] = np.tile(stand_ins, len(rows))
        moved = tree.link.inverse(outputs(tree, copies)).reshape(len(rows), len(stand_ins), -1)
        changes = moved - prediction[rows, None]
        spread[rows] = np.hypot(spread[rows], column_norms(changes.T).T / np.sqrt(len(stand_ins)))
    return spread


def _stand_ins(column: Column) -> np.ndarray:
    """Encoded values that cover what training saw, with every label as likely as another."""
    n_labels = len(column.labels)
    if n_labels:
        return np.linspace(0, n_labels - 1, min(n_labels, _MAX_STAND_INS)).round()
    return np.array(column.quantiles or [np.nan])
