"""Joining trees into one sum."""

from collections.abc import Sequence

import numpy as np

from softwood.core.tree import LEAF, Tree


def weighted_sum(trees: Sequence[Tree], factors: Sequence[float] | np.ndarray) -> Tree:
    """One `Tree` whose output is the sum of each tree's output times its factor.

    The trees keep their order, and must share their link and their noise.
    """

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees])

    sizes = [tree.n_nodes for tree in trees]
    first_node = np.repeat(np.cumsum(sizes) - sizes, sizes)
    factor = np.repeat(factors, sizes)
    children = joined("children")
    n_listed = np.concatenate([[0], *(np.diff(tree.level_offsets) for tree in trees)])
    return Tree(
        children=np.where(children == LEAF, LEAF, children + first_node[:, None]),
        column=joined("column"),
        position=joined("position"),
        width=joined("width"),
        missing_share=joined("missing_share"),
        level_offsets=n_listed.cumsum(),
        level_codes=joined("level_codes"),
        level_shares=joined("level_shares"),
        value=joined("value") * factor[:, None],
        weight=joined("weight"),
        gain=joined("gain") * np.abs(factor),
        link=trees[0].link,
        noise=trees[0].noise,
    )
