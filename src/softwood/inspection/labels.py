"""The labels that a branch takes, in groups by share: ``A, B; 75% of C; 25% of D, missing``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from softwood.core.columns import Column
from softwood.inspection import formatting as fmt

_SHORTEST_RUN = 4
# A long list of many shares keeps one group for whole labels, and one for each quarter below.
_SHARE_BINS = 4


@dataclass(frozen=True)
class LabelLists:
    """Writes lists of one model's labels.

    Attributes
    ----------
    most : int or None
        About how many labels a branch names before it counts the rest.
    longest : int or None
        The most characters of a label.
    """

    most: int | None = None
    longest: int | None = None

    def groups(
        self, column: Column, codes: np.ndarray, shares: np.ndarray, missing: float = 0.0
    ) -> list[str]:
        """One text per share, the greatest first. `missing` is the share of a missing value."""
        is_long = self.most is not None and len(codes) > self.most
        is_binned = is_long and len(np.unique(shares)) > _SHARE_BINS + 1
        members: dict[str | int, list[int]] = {}
        for index, share in enumerate(shares.tolist()):
            members.setdefault(_group_key(share, is_binned), []).append(index)
        quota = self._quota([len(group) for group in members.values()])

        names: dict[str, list[str]] = {}
        order: dict[str, float] = {}
        for group in members.values():
            prefix = _prefix(shares[group].min(), shares[group].max())
            names.setdefault(prefix, []).extend(self.names(column, codes[group], quota))
            order[prefix] = shares[group].max()
        if missing:
            prefix = _prefix(missing, missing)
            names.setdefault(prefix, []).append("missing")
            order.setdefault(prefix, missing)
        prefixes = sorted(names, key=order.__getitem__, reverse=True)
        return [prefix + ", ".join(names[prefix]) for prefix in prefixes]

    def names(self, column: Column, codes: np.ndarray, quota: int | None = None) -> list[str]:
        """Ascending codes as labels. Beyond `quota`, the rarest are counted and not named."""
        if column.kind == "ordered":
            return self._runs(column, codes)
        # Counting one label takes as much room as naming it.
        if quota is None or len(codes) <= quota + 1:
            return [self._name(column, code) for code in codes.tolist()]
        frequencies = np.take(column.shares, codes.astype(np.intp))
        commonest = codes[np.argsort(-frequencies, kind="stable")[:quota]]
        names = [self._name(column, code) for code in commonest.tolist()]
        names[-1] += f" and {len(codes) - quota} more"
        return names

    def _quota(self, sizes: Sequence[int]) -> int | None:
        """The most names in each group, such that all groups together have at most `most`."""
        if self.most is None or sum(sizes) <= self.most:
            return None
        quota = self.most
        while quota > 1 and sum(min(size, quota) for size in sizes) > self.most:
            quota -= 1
        return quota

    def _runs(self, column: Column, codes: np.ndarray) -> list[str]:
        """Ordered labels, with each long run of neighbours as its two ends."""
        names = []
        for _, neighbours in groupby(enumerate(codes.tolist()), lambda pair: pair[1] - pair[0]):
            run = [self._name(column, code) for _, code in neighbours]
            names += [f"{run[0]} … {run[-1]}"] if len(run) >= _SHORTEST_RUN else run
        return names

    def _name(self, column: Column, code: float) -> str:
        scale = 0.0 if column.labels else fmt.value_gap(column, 0.0)
        name = fmt.value(column, code, scale, digits=6)
        return fmt.shortened(name, self.longest or len(name))


def _group_key(share: float, is_binned: bool) -> str | int:
    """Equal for the shares that print together."""
    return math.ceil(share * _SHARE_BINS) if is_binned and share < 1 else fmt.percent(share)


def _prefix(least: float, greatest: float) -> str:
    low, high = fmt.percent(least), fmt.percent(greatest)
    if low == high:
        return fmt.share_of("", least)
    return f"{low.removesuffix('%')}{fmt.EN_DASH}{high} of "
