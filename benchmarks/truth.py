"""Whether a fitted fuzzy tree says what it does, judged on its training rows."""

import numpy as np
from scipy import sparse

from softwood.data.encoding import encode

# A leaf's own rows are those of highest membership: this share of its summed membership.
CORE_SHARE = 0.05
FEWEST_CORE_ROWS = 3
ROUNDING = 1e-6


def leaf_memberships(model, X) -> np.ndarray:
    memberships = model.memberships(X)
    return memberships.toarray() if sparse.issparse(memberships) else memberships


def leaf_gap(model, X, y) -> float:
    """How far a leaf's value lies from the mean prediction for its own rows, in the mean leaf.

    In standard deviations of the target, or half the summed absolute difference in probabilities.
    """
    has_classes = hasattr(model, "classes_")
    predicted = model.predict_proba(X) if has_classes else model.predict(X)
    memberships = leaf_memberships(model, X)
    gaps = []
    for value, membership in zip(model.leaf_values_, memberships.T, strict=True):
        n_core = max(int(CORE_SHARE * membership.sum()), FEWEST_CORE_ROWS)
        # Rows that tie with the last one count too, so that their order does not matter.
        core = membership >= np.sort(membership)[-n_core]
        gaps.append(np.abs(value - predicted[core].mean(axis=0)).sum())
    return np.average(gaps, weights=memberships.sum(axis=0)) / (2 if has_classes else y.std())


def false_tests(model, X) -> dict[str, int]:
    """Count the tests with a side to which none of their node's rows belongs wholly."""
    tree, values = model.tree_, encode(model.columns_, X)
    reached = np.zeros((tree.n_nodes, len(values)), dtype=bool)
    reached[tree.leaves] = leaf_memberships(model, X).T > 0
    counts = {"stray ramps": 0, "vague categories": 0}
    for node in tree.splits[::-1]:
        reached[node] = reached[tree.children[node]].any(axis=0)
        x = values[reached[node], tree.column[node]]
        x = x[np.isfinite(x)]
        codes, shares = tree.levels(node)
        if len(codes):
            shares = shares[np.isin(codes, x)]
            # Missing values may be all that one side takes.
            shares = np.append(shares, tree.missing_share[node]) if np.ptp(shares) == 0 else shares
            counts["vague categories"] += shares.min() > ROUNDING or shares.max() < 1 - ROUNDING
        elif tree.width[node] > 0:
            reach = tree.width[node] * (0.5 - ROUNDING)
            start, end = tree.position[node] - reach, tree.position[node] + reach
            counts["stray ramps"] += not len(x) or start < x.min() or end > x.max()
    return counts
