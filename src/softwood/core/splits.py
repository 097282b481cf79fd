"""What a split does to a value: the share of it that goes right.

=======================================  ================================================
Value                                    Share
=======================================  ================================================
a number x, at width b > 0               ``clip((x - position) / b + 1/2, 0, 1)``
a number x, at width zero                1 if ``x > position``, else 0
a category that the split lists          its listed share
missing (NaN)                            the split's ``missing_share``
`NEW_LABEL`, or a category not listed    the share of the training weight that went right
=======================================  ================================================

Ordered categories, booleans and dates are numbers here.
"""

import numpy as np

from softwood.core.tree import Tree

# Users' infinities are refused, which frees this value to encode a label first met after fitting.
NEW_LABEL = -np.inf


def ramp(x: np.ndarray, position: np.ndarray, width: np.ndarray) -> np.ndarray:
    """The share of each number that goes right. The arguments broadcast to the shape of `x`.

    >>> ramp(np.array([0.0, 1.5, 2.0, 9.0]), np.array(2.0), np.array(2.0))
    array([0.  , 0.25, 0.5 , 1.  ])
    >>> ramp(np.array([2.0, 2.5]), np.array(2.0), np.array(0.0))
    array([0., 1.])
    """
    start, end = position - width / 2, position + width / 2
    soft = end > start
    with np.errstate(invalid="ignore"):
        # Clipping first cannot overflow, and gives exactly 0 and 1 outside the ramp.
        shares = x.clip(start, end)
        shares -= start
        shares /= end - start
    if not soft.all():
        np.copyto(shares, x > position, where=~soft)
    return shares


def category_shares(tree: Tree, nodes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The share that goes right of each finite category code at its node."""
    keys = nodes.astype(np.int64) << 32 | codes.astype(np.int64)
    found = np.minimum(tree.level_keys.searchsorted(keys), len(tree.level_keys) - 1)
    listed = tree.level_keys[found] == keys
    return np.where(listed, tree.level_shares[found], tree.training_share[nodes])


def right_shares(tree: Tree, nodes: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The share of each encoded value that its split sends right.

    `nodes` has one entry per entry of a one-dimensional `x`, or per row of a two-dimensional one.
    """
    at = nodes if x.ndim == 1 else nodes[:, None]
    shares = ramp(x, tree.position[at], tree.width[at])
    finite = np.isfinite(x)
    if len(tree.level_codes):
        labelled = np.flatnonzero(tree.is_categorical[nodes])
        codes = np.where(finite[labelled], x[labelled], 0)
        shares[labelled] = category_shares(tree, at[labelled], codes)
    if not finite.all():
        unknown = np.nonzero(~finite)
        owners = nodes[unknown[0]]
        shares[unknown] = np.where(
            np.isnan(x[unknown]), tree.missing_share[owners], tree.training_share[owners]
        )
    return shares
