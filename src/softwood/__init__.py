"""Crisp, dual-bagged and fuzzy decision trees for scikit-learn."""

from softwood.editing.edits import cut_branch, move_split, refit, round_splits, split_leaf
from softwood.editing.terms import cap_term, drop_term, set_knots, set_term
from softwood.estimators.additive import FuzzyAdditiveClassifier, FuzzyAdditiveRegressor
from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor
from softwood.estimators.dual_bagging import DualBaggingWrapper
from softwood.estimators.forest import FuzzyForestClassifier, FuzzyForestRegressor
from softwood.estimators.fuzzy import FuzzyTreeClassifier, FuzzyTreeRegressor
from softwood.explanation import Explanation, explain
from softwood.export import load, save, to_sql
from softwood.inspection import effects_table, export_text, rules_table, splits_table
from softwood.inspection.bias_variance import (
    BiasVariance,
    SyntheticClassification,
    SyntheticRegression,
    bias_variance,
    friedman1,
    threshold_spread,
    variance_sources,
)
from softwood.plotting.bias_variance import (
    BiasVarianceCurveDisplay,
    BiasVarianceDisplay,
    FittedCurvesDisplay,
)
from softwood.plotting.effects import plot_effects
from softwood.plotting.pruning_curve import PruningCurveDisplay
from softwood.plotting.tree.drawing import plot_tree
from softwood.scorecard.points import PointScale, reason_codes
from softwood.scorecard.sheets import points_table, relativities_table

__version__ = "0.3.0"

__all__ = [
    "BiasVariance",
    "BiasVarianceCurveDisplay",
    "BiasVarianceDisplay",
    "CrispTreeClassifier",
    "CrispTreeRegressor",
    "DualBaggingWrapper",
    "Explanation",
    "FittedCurvesDisplay",
    "FuzzyAdditiveClassifier",
    "FuzzyAdditiveRegressor",
    "FuzzyForestClassifier",
    "FuzzyForestRegressor",
    "FuzzyTreeClassifier",
    "FuzzyTreeRegressor",
    "PointScale",
    "PruningCurveDisplay",
    "SyntheticClassification",
    "SyntheticRegression",
    "bias_variance",
    "cap_term",
    "cut_branch",
    "drop_term",
    "effects_table",
    "explain",
    "export_text",
    "friedman1",
    "load",
    "move_split",
    "plot_effects",
    "plot_tree",
    "points_table",
    "reason_codes",
    "refit",
    "relativities_table",
    "round_splits",
    "rules_table",
    "save",
    "set_knots",
    "set_term",
    "split_leaf",
    "splits_table",
    "threshold_spread",
    "to_sql",
    "variance_sources",
]
