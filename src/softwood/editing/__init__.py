"""Correcting a fitted tree by hand."""

from softwood.editing.edits import cut_branch, move_split, refit, round_splits, split_leaf

__all__ = ["cut_branch", "move_split", "refit", "round_splits", "split_leaf"]
