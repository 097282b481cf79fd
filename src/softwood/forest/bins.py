"""Columns as small integer codes, and the coarser random bins that each round of boosting reads.

A round merges a numeric column's codes into runs with a random offset, and puts a category's labels
in a random order. Every split is then a threshold on a bin, and thresholds vary from round to
round, which smooths the sum.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from softwood.core.columns import Columns
from softwood.core.scales import blended_indices, distribution
from softwood.crisp.cuts import between

MISSING = 0
# A category with more labels is left to the fuzzy trees, as every split would have to list them
# all.
_MAX_LABELS = 255
# The codes of a numeric column: the first number, or its part of the second if columns are few.
_CODES_PER_COLUMN, _CODES_PER_TABLE = _MAX_LABELS, 2048


@dataclass(frozen=True)
class Codes:
    """The columns that boosting can split, called features.

    Attributes
    ----------
    of_rows : (n_features, n_rows) uint16
        `MISSING`, or from 1 to the feature's `n_codes`.
    column, n_codes : (n_features,) int
    is_category, has_missing : (n_features,) bool
    cuts : (n_features, max codes + 1) float
        The greatest encoded value that has each code: a threshold between two numbers, infinity
        after the last, or a category's label.
    """

    of_rows: np.ndarray
    column: np.ndarray
    n_codes: np.ndarray
    is_category: np.ndarray
    has_missing: np.ndarray
    cuts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, rows: np.ndarray, columns: Columns) -> Self:
        """Code some rows of an encoded table."""
        max_codes = max(_CODES_PER_COLUMN, _CODES_PER_TABLE // len(columns))
        of_rows = np.zeros((len(columns), len(rows)), np.uint16)
        cuts = np.full((len(columns), max_codes + 1), np.inf)
        for column, n_labels in enumerate(columns.n_categories):
            x = values[:, column].take(rows)
            distinct, cumulative = distribution(x, np.ones(len(x)))
            if n_labels and len(distinct) > _MAX_LABELS:
                continue
            tops = distinct if n_labels else _thresholds(distinct, cumulative, max_codes)
            cuts[column, 1 : len(tops) + 1] = tops
            of_rows[column] = np.where(np.isnan(x), MISSING, tops.searchsorted(x) + 1)
        lowest, highest = of_rows.min(axis=1), of_rows.max(axis=1).astype(np.intp)
        kept = np.flatnonzero(highest > lowest)
        return cls(
            of_rows[kept],
            kept,
            highest[kept],
            columns.n_categories[kept] > 0,
            lowest[kept] == MISSING,
            cuts[kept, : highest.max() + 1],
        )

    def __len__(self) -> int:
        return len(self.column)

    def draw_bins(
        self, features: np.ndarray, n_bins: int, generator: np.random.Generator
    ) -> np.ndarray:
        """A bin for each code of some features, as (n_features, max codes + 1) uint8."""
        n_codes = self.n_codes[features, None]
        ranks = np.arange(self.cuts.shape[1]) - 1
        offsets, sides = generator.random((2, len(features), 1))
        bins = np.minimum(ranks * ((n_bins - 2) / n_codes) + offsets, n_bins - 1).astype(np.intp)
        # Missing values join the lowest numbers, or have the last bin to themselves.
        bins[:, :1] = np.where(sides < 0.5, 0, n_bins - 1)
        categories = np.flatnonzero(self.is_category[features])
        if len(categories):
            n_slots = n_codes[categories] + 1
            keys = generator.random((len(categories), n_slots.max()))
            keys[np.arange(n_slots.max()) >= n_slots] = np.inf
            shuffled = keys.argsort(axis=1) * n_bins // n_slots
            bins[categories, : n_slots.max()] = np.minimum(shuffled, n_bins - 1)
        return bins.astype(np.uint8)

    def binned(self, features: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """Each row's bin of some features, as (n_features, n_rows) uint8."""
        pairs = zip(features, bins, strict=True)
        return np.array([of_code.take(self.of_rows[feature]) for feature, of_code in pairs])


def _thresholds(distinct: np.ndarray, cumulative: np.ndarray, max_codes: int) -> np.ndarray:
    """Ascending thresholds between a column's distinct values, with about equal rows between."""
    below = np.arange(len(distinct) - 1)
    if len(distinct) > max_codes:
        below = np.unique(blended_indices(cumulative, np.arange(1, max_codes) / max_codes))
        below = below[below < len(distinct) - 1]
    return between(distinct[below], distinct[below + 1])
