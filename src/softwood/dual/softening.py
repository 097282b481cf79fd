"""The scale of the noise in each column, and the soft tree that averages over it."""

from dataclasses import replace

import numpy as np

from softwood.core.links import IDENTITY
from softwood.core.subtrees import with_averaged_tests
from softwood.core.tree import Noise, Tree
from softwood.data.scales import distribution, robust_scale
from softwood.propagation.intervals import WIDTH_IN_DEVIATIONS


def column_scales(values: np.ndarray, weight: np.ndarray, is_measure: np.ndarray) -> np.ndarray:
    """A robust standard deviation for each measurement with more than two values; else zero."""
    scales = np.zeros(values.shape[1])
    for column in np.flatnonzero(is_measure):
        distinct, cumulative = distribution(values[:, column], weight)
        if len(distinct) > 2:
            scales[column] = robust_scale(distinct, cumulative)
    return scales


def soften(tree: Tree, deviations: np.ndarray, noise: Noise) -> Tree:
    """A crisp tree under noise of the given standard deviation in each column."""
    cuts = tree.tests[np.isfinite(tree.position[tree.tests])]
    width = np.zeros(tree.n_nodes)
    width[cuts] = WIDTH_IN_DEVIATIONS * deviations[tree.column[cuts]]
    return replace(tree, width=width, noise=noise)


def with_mean_values(tree: Tree) -> Tree:
    """A tree whose leaves hold predictions, with no link, and whose tests hold their means.

    Dual bagging averages predictions. A median or a logarithm at a test is not that average.
    """
    return with_averaged_tests(replace(tree, value=tree.link.inverse(tree.value), link=IDENTITY))
