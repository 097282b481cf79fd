"""The uncertainty that comes with a label, or a gap, that training never saw."""

import numpy as np

from softwood.core.columns import Column, Columns
from softwood.core.splits import NEW_LABEL
from softwood.core.tree import Tree
from softwood.propagation.prediction import outputs
from softwood.uncertainty.standard_errors import column_norms

_MOST_STAND_INS = 32


def spread_of_unknowns(
    tree: Tree, columns: Columns, tested: np.ndarray, values: np.ndarray, prediction: np.ndarray
) -> np.ndarray:
    """How far each (n_rows, n_outputs) prediction would move if its unknown values were known.

    This is the root mean square change when known values of a `tested` column stand in for the
    unknown one. Several such columns add in quadrature.
    """
    spread = np.zeros_like(prediction)
    cells = values[:, tested]
    had_no_gap = np.array([not columns[index].has_missing for index in tested], dtype=bool)
    is_unknown = (cells == NEW_LABEL) | (np.isnan(cells) & had_no_gap)
    for place in np.flatnonzero(is_unknown.any(axis=0)):
        rows, index = np.flatnonzero(is_unknown[:, place]), tested[place]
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
        return np.linspace(0, n_labels - 1, min(n_labels, _MOST_STAND_INS)).round()
    return np.array(column.quantiles or [np.nan])
