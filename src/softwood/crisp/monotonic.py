"""Making a crisp tree monotonic in some columns, for every input.

As one column rises with the others fixed, a row steps from leaf to leaf across splits on that
column. The tree is monotonic if each such step goes the right way. Only leaves that one row can
step between are compared, which loses much less than one separating value for each split. Leaves
out of order are pooled to their mean, by the generalised pool-adjacent-violators algorithm (GPAV).

A value that takes both branches would tie together leaves that no complete row can step between. So
missing values and unknown labels are first given one branch at every split.
"""

from collections.abc import Iterator
from dataclasses import replace
from heapq import heappop, heappush

import numpy as np

from softwood.core.columns import OTHER_LABEL, Columns
from softwood.core.tree import LEAF, Tree, subtree

# The values of a column are a set of bits: these two, then one for each label or interval.
_MISSING, _NEW_LABEL = 1, 2
_N_SPECIAL_BITS = 2
_ANY_VALUE = -1


def make_monotonic(tree: Tree, columns: Columns, directions: np.ndarray) -> tuple[Tree, Columns]:
    """A tree of means whose last output follows `directions`, and the columns that feed it."""
    if not directions[tree.column[tree.splits]].any():
        return tree, columns
    columns = _with_other_labels(columns, tree)
    tree = _with_one_branch_per_value(tree, columns)
    pool = _pools(tree, list(_steps(tree, columns, directions)))[tree.leaves]
    weight = tree.weight[tree.leaves]
    sums = np.zeros_like(tree.value)
    np.add.at(sums, pool, weight[:, None] * tree.value[tree.leaves])
    value = tree.value.copy()
    value[tree.leaves] = sums[pool] / np.bincount(pool, weight)[pool, None]
    return _without_idle_splits(replace(tree, value=value)), columns


def is_monotonic(tree: Tree, columns: Columns, directions: np.ndarray) -> bool:
    """Whether this is one crisp tree in which every step goes the right way."""
    if not tree.is_crisp or len(tree.roots) > 1 or (tree.missing_share % 1).any():
        return False
    value = tree.value[:, -1]
    return all(value[low] <= value[high] for low, high in _steps(tree, columns, directions))


def _with_other_labels(columns: Columns, tree: Tree) -> Columns:
    """Give the new labels of each category column in use a code, so that splits can list them."""
    items = list(columns)
    for index in np.unique(tree.column[tree.is_categorical]):
        column = items[index]
        if OTHER_LABEL not in column.labels:
            items[index] = replace(
                column,
                labels=(*column.labels, OTHER_LABEL),
                shares=(*column.shares, 0.0),
                n_distinct=column.n_distinct + 1,
            )
    return Columns(tuple(items))


def _with_one_branch_per_value(tree: Tree, columns: Columns) -> Tree:
    """Send an unseen label to the heavier branch, and an unseen missing value with typical ones."""
    missing_share = tree.missing_share.copy()
    sides = [np.empty(0)] * tree.n_nodes
    for split in tree.splits.tolist():
        column = columns[tree.column[split]]
        if tree.is_categorical[split]:
            codes, shares = tree.levels(split)
            side = np.full(len(column.labels), np.rint(tree.training_share[split]))
            side[codes] = shares
            typical_side = side[np.argmax(column.shares)]
            side[np.equal(column.shares, 0)] = typical_side
            side[codes] = shares
            sides[split] = side
        else:
            typical_side = column.quantiles[len(column.quantiles) // 2] > tree.position[split]
        if 0 < missing_share[split] < 1:
            missing_share[split] = typical_side
    return replace(
        tree,
        missing_share=missing_share,
        level_offsets=np.cumsum([0, *map(len, sides)]),
        level_codes=np.concatenate([np.arange(len(side)) for side in sides]),
        level_shares=np.concatenate(sides),
    )


def _branch_values(tree: Tree, columns: Columns) -> dict[int, tuple[int, int]]:
    """For each split, the sets of values that can go left and that can go right."""
    branches = {}
    for index in np.unique(tree.column[tree.splits]).tolist():
        column = columns[index]
        splits = np.flatnonzero(tree.column == index)
        # Interval i ends at the i-th position. Above a position of infinity there is none.
        positions, last_left = np.unique(tree.position[splits], return_inverse=True)
        n_intervals = int(np.isfinite(positions).sum()) + 1
        has_new_labels = bool(column.labels) and not column.has_other
        both = _NEW_LABEL if has_new_labels else 0
        for split, last in zip(splits.tolist(), last_left.tolist(), strict=True):
            if tree.is_categorical[split]:
                codes, shares = tree.levels(split)
                left, right = (
                    sum(1 << code for code in codes[shares == to].tolist()) for to in (0, 1)
                )
            else:
                left = (2 << last) - 1
                right = (1 << n_intervals) - 1 - left
            sets = [left << _N_SPECIAL_BITS | both, right << _N_SPECIAL_BITS | both]
            sets[int(tree.missing_share[split])] |= _MISSING
            branches[split] = (sets[0], sets[1])
    return branches


def _steps(tree: Tree, columns: Columns, directions: np.ndarray) -> Iterator[tuple[int, int]]:
    """The pairs of leaves that a row can step between, the one that must not be higher first."""
    branches = _branch_values(tree, columns)
    column, children = tree.column.tolist(), tree.children.tolist()
    is_cut = np.isfinite(tree.position).tolist()

    def below(node: int, region: dict[int, int]) -> Iterator[tuple[int, dict[int, int]]]:
        """The children that a region reaches. It maps columns to their possible values."""
        possible = region.get(column[node], _ANY_VALUE)
        for child, values in zip(children[node], branches[node], strict=True):
            if possible & values:
                yield child, {**region, column[node]: possible & values}

    def leaves(node: int, region: dict[int, int]) -> Iterator[tuple[int, dict[int, int]]]:
        pending = [(node, region)]
        while pending:
            node, region = pending.pop()
            if column[node] == LEAF:
                yield node, region
            else:
                pending.extend(below(node, region))

    pending: list[tuple[int, dict[int, int]]] = [(0, {})]
    while pending:
        split, region = pending.pop()
        index = column[split]
        if index == LEAF:
            continue
        pending.extend(below(split, region))
        if not directions[index] or not is_cut[split]:
            continue
        first_above = 1 << branches[split][0].bit_length()
        left, right = children[split]
        for before, shared in leaves(left, {**region, index: first_above >> 1}):
            for after, _ in leaves(right, {**shared, index: first_above}):
                yield (before, after) if directions[index] > 0 else (after, before)


def _pools(tree: Tree, steps: list[tuple[int, int]]) -> np.ndarray:
    """The pool of each node, named by one of its leaves, such that no step lowers the mean.

    Leaves are taken lowest first, each after all those that it must not be below. A leaf's pool
    then absorbs the highest pool that it must not be below, for as long as that is higher.
    """
    mean, weight = tree.value[:, -1].tolist(), tree.weight.tolist()
    lower: list[set[int]] = [set() for _ in mean]
    higher: list[list[int]] = [[] for _ in mean]
    for low, high in steps:
        lower[high].add(low)
        higher[low].append(high)
    n_waiting = [len(leaves) for leaves in lower]
    pool = list(range(len(mean)))

    def pool_of(leaf: int) -> int:
        while pool[leaf] != leaf:
            pool[leaf] = pool[pool[leaf]]
            leaf = pool[leaf]
        return leaf

    ready = sorted((mean[leaf], leaf) for leaf in tree.leaves.tolist() if not lower[leaf])
    while ready:
        _, leaf = heappop(ready)
        while True:
            lower[leaf] = set(map(pool_of, lower[leaf])) - {leaf}
            highest = max(lower[leaf], key=mean.__getitem__, default=None)
            # Means that only rounding parts are pooled too, so that it cannot reverse them.
            if highest is None or mean[highest] < mean[leaf] - 1e-12 * abs(mean[leaf]):
                break
            weight[leaf] += weight[highest]
            mean[leaf] += (mean[highest] - mean[leaf]) * weight[highest] / weight[leaf]
            lower[leaf] |= lower[highest]
            pool[highest] = leaf
        for other in higher[leaf]:
            n_waiting[other] -= 1
            if not n_waiting[other]:
                heappush(ready, (mean[other], other))
    return np.array([pool_of(node) for node in range(len(pool))])


def _without_idle_splits(tree: Tree) -> Tree:
    """Remove the splits below which all leaves are equal. Other splits' values are left stale."""
    value = tree.value.copy()
    is_constant = tree.column == LEAF
    for splits in tree.splits_by_depth[::-1]:
        left, right = tree.children[splits].T
        is_equal = (value[left] == value[right]).all(axis=1)
        is_constant[splits] = is_constant[left] & is_constant[right] & is_equal
        value[splits] = value[left]
    return subtree(replace(tree, value=value), np.flatnonzero(~is_constant), tree.roots)
