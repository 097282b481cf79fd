"""Rules, plots, explanations, bias and variance."""

from softwood.inspection.explanation import Explanation, explain
from softwood.inspection.pruning_curve import PruningCurveDisplay
from softwood.inspection.rules import rules_table, splits_table
from softwood.inspection.text import export_text
from softwood.inspection.tree_plot import plot_tree

__all__ = [
    "Explanation",
    "PruningCurveDisplay",
    "explain",
    "export_text",
    "plot_tree",
    "rules_table",
    "splits_table",
]
