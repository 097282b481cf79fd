"""The share of each category's levels, and of missing numbers, at each split.

These can be thousands, so they stay out of the normal equations. Each takes its own Newton step.
A level's effect on the output is its split's increment times its share less the node's mean share,
and has a normal prior, so a level of few rows stays near that mean. Each side of a split takes some
well-populated level wholly, and the other shares are rounded to a few steps.
"""

import numpy as np

from softwood.fuzzy.objective import Objective
from softwood.fuzzy.passes import ForwardPass
from softwood.fuzzy.settings import Settings
from softwood.fuzzy.solver import Rows
from softwood.fuzzy.tree import Splits

# The precision of a missing number's share: about that of a uniform prior.
_MISSING_PRECISION = 20.0
# Shares that are read are multiples of one over this, so that labels print in a few groups.
_STEPS = 4


def rounded(shares: np.ndarray, settings: Settings) -> np.ndarray:
    if not settings.is_read:
        return shares
    # Off the middle, where rounding errors would decide.
    return np.floor(shares * _STEPS + 0.4999) / _STEPS


def rounded_missing(shares: np.ndarray, settings: Settings) -> np.ndarray:
    """Under a limit on overlap, missing numbers go wholly one way, and leave it to the ramp."""
    return rounded(shares, settings) if settings.max_overlap == 1 else np.rint(shares)


def limited(shares: np.ndarray, sizes: np.ndarray, max_overlap: float) -> np.ndarray:
    """One split's shares, with those nearest to whole made so until few enough rows are divided."""
    if max_overlap == 1:
        return shares
    order = np.argsort(np.abs(shares - 0.5), kind="stable")
    divided = np.cumsum((sizes * (shares % 1 > 0))[order] + 1e-30)
    is_beyond = (divided > max_overlap * sizes.sum() * (1 + 1e-6))[order.argsort()]
    return np.where(is_beyond, np.rint(shares), shares)


def with_limited_shares(rows: ForwardPass, max_overlap: float) -> ForwardPass:
    """Keep each split of labels within `max_overlap`, at its node's present memberships."""
    splits, levels = rows.tree.splits, rows.sample.inputs.levels
    level_shares, has_changed = splits.level_shares.copy(), False
    for split, shares in enumerate(splits.level_shares if max_overlap < 1 else ()):
        if shares is not None:
            weights = rows.memberships[split] * rows.sample.sizes
            sizes = np.bincount(levels[splits.feature[split]], weights, len(shares))
            level_shares[split] = limited(shares, sizes, max_overlap)
            has_changed |= (level_shares[split] != shares).any()
    return rows.moved_to(rows.tree.with_splits(level_shares=level_shares)) if has_changed else rows


def level_df(information: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The degrees of freedom of each split's shares, from each level's hessian over its prior's.

    A level counts by its Occam factor, as one parameter at most. Two levels come free with a split.
    """
    n_levels = np.add.reduceat(information > 0, starts, dtype=np.intp)
    total = np.add.reduceat(np.minimum(np.log1p(information) / 2, 1), starts)
    return total * np.maximum(n_levels - 2, 0) / np.maximum(n_levels, 1)


def whole_sides(
    shares: np.ndarray, sizes: np.ndarray, min_leaf_rows: float
) -> tuple[np.intp, np.intp]:
    """The well-populated labels with the least and the greatest share, from one split's levels."""
    of_labels = sizes[1:-1]
    candidates = np.flatnonzero(of_labels >= min(min_leaf_rows, np.sort(of_labels)[-2])) + 1
    order = shares[candidates].argsort(kind="stable")
    return candidates[order[0]], candidates[order[-1]]


def refit_shares(
    rows: Rows, objective: Objective, min_leaf_rows: float, is_last: bool = False
) -> Rows:
    """Take a step if it pays. The last time, give each side a level wholly even if it does not."""
    tree, inputs = rows.tree, rows.sample.inputs
    has_levels = np.array(
        [feature in inputs.levels for feature in tree.splits.feature.tolist()], bool
    )
    is_numeric = tree.splits.feature < len(inputs.numbers)
    learnt = np.flatnonzero(has_levels & (is_numeric | (tree.splits.level_variance > 0)))
    if not len(learnt):
        return rows
    splits = tree.splits[learnt]
    by_split = [
        np.array([0, missing]) if shares is None else shares
        for shares, missing in zip(splits.level_shares, splits.missing_share, strict=True)
    ]
    n_levels = [len(shares) for shares in by_split]
    offsets = np.cumsum([0, *n_levels])
    starts, old = offsets[:-1], np.concatenate(by_split)
    gradient, hessian, sizes = rows.total(lambda block: _by_level(block, learnt, n_levels))
    gradient[starts] = hessian[starts] = 0
    gradient, hessian = gradient / objective.dispersion, hessian / objective.dispersion

    is_category = ~is_numeric[learnt]
    variance = np.where(is_category, splits.level_variance, 1)
    increments = np.square(objective.contrasts[learnt] @ tree.values).max(axis=1)
    precision = np.where(is_category, increments / variance + 1, _MISSING_PRECISION).repeat(
        n_levels
    )
    mean = objective.mean_shares[learnt].repeat(n_levels)
    best = (hessian * old - gradient + precision * mean) / (hessian + precision)
    sides = [
        starts[split] + np.array(whole_sides(best[levels], sizes[levels], min_leaf_rows))
        for split in np.flatnonzero(is_category)
        for levels in [slice(offsets[split], offsets[split + 1])]
    ]
    # Too few missing numbers to learn from go wholly with most rows, which reads more plainly.
    missing = starts[~is_category] + 1
    few = missing[sizes[missing] < (min_leaf_rows if objective.settings.is_read else 0)]
    ridges = np.add.reduceat(np.square(best.clip(0, 1) - mean), starts) / variance
    df = level_df(hessian / precision, starts)
    described = {
        "level_ridge": _with(tree.splits.level_ridge, learnt, ridges * is_category),
        "level_df": _with(tree.splits.level_df, learnt, df * is_category),
    }

    def misfit(trial: Rows, shares: np.ndarray) -> float:
        return trial.deviance / objective.dispersion + precision @ np.square(shares - mean)

    is_learnt = hessian > 0
    is_learnt[few] = False
    before = misfit(rows, np.where(is_learnt, old, mean))
    # Splits that share rows overshoot when all move at once.
    for length in (1, 0.5, 0) if is_last else (1, 0.5):
        shares = rounded((old + length * (best - old)).clip(0, 1), objective.settings)
        shares[missing] = rounded_missing(shares[missing], objective.settings)
        shares[few] = mean[few] > 0.5
        for side in sides:
            shares[side] = 0, 1
        for levels in map(slice, starts, offsets[1:]):
            shares[levels] = limited(shares[levels], sizes[levels], objective.settings.max_overlap)
        arrays = _with_shares(tree.splits, learnt, np.split(shares, offsets[1:-1]))
        trial = rows.moved_to(tree.with_splits(**arrays, **described))
        if not length or misfit(trial, np.where(is_learnt, shares, mean)) <= before + 1:
            return trial
    return rows


def _with(array: np.ndarray, which: np.ndarray, values: np.ndarray) -> np.ndarray:
    array = array.copy()
    array[which] = values
    return array


def _with_shares(
    splits: Splits, learnt: np.ndarray, by_split: list[np.ndarray]
) -> dict[str, np.ndarray]:
    level_shares, missing_share = splits.level_shares.copy(), splits.missing_share.copy()
    for split, shares in zip(learnt.tolist(), by_split, strict=True):
        if level_shares[split] is None:
            missing_share[split] = shares[1]
        else:
            level_shares[split] = shares
    return {"level_shares": level_shares, "missing_share": missing_share}


def _by_level(rows: ForwardPass, splits: np.ndarray, n_levels: list[int]) -> tuple[np.ndarray, ...]:
    """The gradient and the hessian in each level's share, and its rows in the node."""
    levels = [rows.sample.inputs.levels[f] for f in rows.tree.splits.feature[splits].tolist()]
    by_row = (
        *rows.share_derivatives(splits),
        np.square(rows.memberships[splits]) * rows.sample.sizes,
    )
    return tuple(np.concatenate(list(map(np.bincount, levels, part, n_levels))) for part in by_row)
