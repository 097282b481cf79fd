"""Which values of each column can still reach a node, given the splits above it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from softwood.core.columns import Column, Columns
from softwood.core.splits import right_shares
from softwood.core.tree import Tree


@dataclass(frozen=True)
class Ramp:
    """One branch of a soft split: it takes all of a row at `full`, and none at `empty`."""

    node: int
    full: float
    empty: float

    def share(self, x: float) -> float:
        return min(max((x - self.empty) / (self.full - self.empty), 0.0), 1.0)


@dataclass(frozen=True, eq=False)
class LabelReach:
    """The encoded values of a column with a fixed set of them, and the share left of each."""

    codes: np.ndarray
    shares: np.ndarray
    missing: float = 1.0

    def branch(self, tree: Tree, node: int, side: int) -> "LabelReach":
        right = right_shares(tree, np.full(len(self.codes), node), self.codes)
        shares = self.shares * (right if side else 1 - right)
        kept = shares > 0
        return LabelReach(self.codes[kept], shares[kept], self.missing * _missing(tree, node, side))

    def restarted(self) -> "LabelReach":
        """The same values, each counted as a whole row again."""
        return LabelReach(self.codes, np.ones(len(self.codes)), float(self.missing > 0))


@dataclass(frozen=True)
class RangeReach:
    """The numbers between `low` and `high`, thinned by `ramps`.

    `above` and `up_to` are the tightest crisp conditions, ``above < x <= up_to``.
    """

    low: float = -np.inf
    high: float = np.inf
    above: float = -np.inf
    up_to: float = np.inf
    ramps: tuple[Ramp, ...] = ()
    missing: float = 1.0

    @property
    def is_empty(self) -> bool:
        return self.low >= self.high

    def branch(self, tree: Tree, node: int, side: int) -> "RangeReach":
        start, end = ramp_ends(tree, node)
        low, high = (max(self.low, start), self.high) if side else (self.low, min(self.high, end))
        above, up_to, ramps = self.above, self.up_to, self.ramps
        if start < end:
            ramps += (Ramp(node, end, start) if side else Ramp(node, start, end),)
        elif side:
            above = max(above, start)
        else:
            up_to = min(up_to, end)
        return RangeReach(
            low=low,
            high=high,
            above=above if above == low else -np.inf,
            up_to=up_to if up_to == high else np.inf,
            ramps=tuple(ramp for ramp in ramps if min(ramp.share(low), ramp.share(high)) < 1),
            missing=self.missing * _missing(tree, node, side),
        )

    def restarted(self) -> "RangeReach":
        """The same values, each counted as a whole row again."""
        return RangeReach(self.low, self.high, missing=float(self.missing > 0))


Reach = LabelReach | RangeReach
Path = Mapping[int, Reach]


class Paths:
    """Finds what reaches each node of a tree, by column, and remembers it for the nodes below."""

    def __init__(self, tree: Tree, columns: Columns) -> None:
        # Dual bagging applies crisp splits to a noisy row.
        self.tree = replace(tree, width=np.zeros(tree.n_nodes)) if tree.noise else tree
        self.columns = columns
        self._known: dict[int, Path] = {root: {} for root in tree.roots.tolist()}

    def to(self, node: int) -> Path:
        """What reaches a node of each column that the splits above it read."""
        tree, below = self.tree, []
        while node not in self._known:
            below.append(node)
            node = int(tree.parent[node])
        for child in reversed(below):
            narrowed = self.reach(node).branch(tree, node, int(tree.children[node, 1] == child))
            self._known[child] = {**self._known[node], int(tree.column[node]): narrowed}
            node = child
        return self._known[node]

    def reach(self, split: int) -> Reach:
        """What reaches a split of the column that it reads."""
        path, index = self.to(split), int(self.tree.column[split])
        if index in path:
            return path[index]
        codes = fixed_values(self.columns[index])
        return RangeReach() if codes is None else LabelReach(codes, np.ones(len(codes)))


def fixed_values(column: Column) -> np.ndarray | None:
    """The encoded values of a column of labels, booleans or two numbers; None for any other."""
    if column.labels:
        return np.arange(len(column.labels), dtype=np.float64)
    if column.kind == "boolean":
        return np.array([0.0, 1.0])
    if column.n_distinct == 2:
        return np.array([column.quantiles[0], column.quantiles[-1]])
    return None


def ramp_ends(tree: Tree, node: int) -> tuple[float, float]:
    return float(tree.start[node]), float(tree.end[node])


def knots(tree: Tree, splits: np.ndarray) -> dict[float, int]:
    """The places where some splits on numbers bend or step, each with its split.

    A step has two: its threshold, and the next float.
    """
    split_at = {}
    for split in splits[np.isfinite(tree.position[splits])].tolist():
        start, end = ramp_ends(tree, split)
        split_at[start] = split
        split_at[end if end > start else float(np.nextafter(end, np.inf))] = split
    return split_at


def _missing(tree: Tree, node: int, side: int) -> float:
    share = float(tree.missing_share[node])
    return share if side else 1 - share
