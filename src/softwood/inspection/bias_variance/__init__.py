"""How much of a model's error is bias and how much is variance, and where a tree's comes from."""

from softwood.inspection.bias_variance.decomposition import BiasVariance, bias_variance
from softwood.inspection.bias_variance.problems import (
    SyntheticClassification,
    SyntheticRegression,
    friedman1,
)
from softwood.inspection.bias_variance.tree_variance import threshold_spread, variance_sources

__all__ = [
    "BiasVariance",
    "SyntheticClassification",
    "SyntheticRegression",
    "bias_variance",
    "friedman1",
    "threshold_spread",
    "variance_sources",
]
