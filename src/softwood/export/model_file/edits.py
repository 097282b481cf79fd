"""Making a model agree with itself after its file was edited by hand."""

from typing import Any

import numpy as np

from softwood.core.tree import Tree, with_averaged_splits
from softwood.crisp.monotonic import is_monotonic
from softwood.data.constraints import read_monotonic
from softwood.export.model_file.validation import require


def settle_edits(model: Any, has_checksum: bool) -> None:
    """Recompute what follows from the leaves, and refuse a tree that breaks `monotonic_cst`."""
    # The tree of an additive model was checked against its terms.
    if "tree_" not in vars(model) or "terms_" in vars(model):
        return
    tree = model.tree_
    averaged = with_averaged_splits(tree)
    # A model that was only saved keeps its last bits.
    tolerance = 1e-6 * np.ptp(tree.value) + 1e-12 * np.abs(tree.value).max()
    is_stale = np.abs(averaged.value - tree.value).max() > tolerance
    if is_stale:
        model.tree_ = averaged
        for name in ("mean_prediction_", "leaf_rows_", "leaf_predictions_"):
            vars(model).pop(name, None)
    if is_stale or not has_checksum:
        directions = read_monotonic(getattr(model, "monotonic_cst", None), model.columns_, 1)
        is_kept = _has_ordered_sides(tree, directions) or is_monotonic(
            tree, model.columns_, directions
        )
        require(is_kept, "its leaves break its `monotonic_cst`")


def _has_ordered_sides(tree: Tree, directions: np.ndarray) -> bool:
    """Whether, at each constrained split, all leaves on one side lie below all on the other."""
    low, high = tree.value[:, -1].copy(), tree.value[:, -1].copy()
    for splits in tree.splits_by_depth[::-1]:
        pairs = tree.children[splits]
        low[splits], high[splits] = low[pairs].min(axis=1), high[pairs].max(axis=1)
    cuts = tree.splits[np.isfinite(tree.position[tree.splits])]
    (left, right), signs = tree.children[cuts].T, directions[tree.column[cuts]]
    margins = np.where(signs > 0, low[right] - high[left], low[left] - high[right])
    return bool((margins[signs != 0] >= -1e-9 * np.abs(tree.value).max()).all())
