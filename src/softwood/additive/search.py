"""Which groups to add next: finer bands, sharp steps, and pairs of columns.

A candidate's functions f have the scores ``s = sum(f g)`` against the rows' gradients g, and noise
alone gives each the variance v. The sum of s**2 is then about a scaled chi-square, with
``sum(v)**2 / sum(v**2)`` degrees of freedom. The tests are lenient, since a group that was taken by
chance soon loses its variance.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, filterfalse, pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from softwood.additive.partitions import Axis, Band
from softwood.additive.posterior import DenseBlock, Group
from softwood.additive.steps import best_steps
from softwood.data.constraints import Interactions

# The p-value that a finer band needs, and the share of the pairs taken that may be false.
_LENIENCY = 0.3
# Steps are sought in a column that has a finer band with this p-value.
_STEP_CHANCE = 0.01
# Pairs are sought among this many of the strongest columns. A map of more labels could not be read.
_MAX_PAIRED_COLUMNS, _MAX_PAIRED_LABELS = 48, 32
_PAIRS_PER_ROUND = 15
# A pair reads so many bands of each column. The first has at most so many functions, each with at
# least this share of the strongest one's variance.
_PAIRED_BANDS, _MAX_COARSE, _MIN_COARSE_SHARE = 3, 8, 0.02


class Candidate(NamedTuple):
    """A group, the p-value of its scores, and an estimate of its variance."""

    chance: float
    variance: float
    group: Group


class Residuals(NamedTuple):
    """Each row's derivatives of half the deviance over the dispersion, and its gradient's variance.

    The gradients are (n_outputs, n_rows); the others are the means over the outputs.
    """

    gradients: np.ndarray
    hessians: np.ndarray
    variances: np.ndarray


@dataclass(eq=False)
class Search:
    """Proposes groups to a block. `weight` is that of all rows, and `design_effects` by column."""

    block: DenseBlock
    weight: np.ndarray
    max_pairs: int
    interactions: Interactions | None
    design_effects: np.ndarray

    def bands(self, by_column: list[list[Band]], residuals: Residuals) -> list[Candidate]:
        """Some bands as candidates. Those of a column share a partition."""
        per_row, parts = np.vstack([residuals.gradients, residuals.variances]), []
        for bands in filter(None, by_column):
            partition = bands[0].partition
            sums = self.block.hats(partition).sums(per_row, len(partition))
            functions = np.concatenate([band.functions for band in bands])
            noise = np.square(functions) @ sums[-1] * self.design_effects[partition.column]
            parts.append([np.square(functions @ sums[:-1].T).sum(axis=1), noise, np.square(noise)])
        bands = [band for own in by_column for band in own]
        if not bands:
            return []
        squares, noise, noise_squared = np.add.reduceat(np.hstack(parts), _starts(bands), axis=1)
        evidence = _evidence(squares, noise, noise_squared, len(residuals.gradients))
        return list(map(Candidate, *evidence.tolist(), [Group([band]) for band in bands]))

    def curves(self, residuals: Residuals) -> Iterator[Candidate]:
        """Finer bands and, where a curve clearly lacks detail, steps."""
        block = self.block
        taken = dict.fromkeys(group[0] for group in block.groups if len(group) == 1)
        offered = [dict.fromkeys([*axis.first, *axis.cosines]) for axis in block.axes.values()]
        block.n_tried |= Counter(band.kind for bands in offered for band in bands)
        left = [list(filterfalse(taken.__contains__, bands)) for bands in offered]
        found = self.bands(left, residuals)
        n_known, stepped = (
            len(taken.keys() - {b for a in block.axes.values() for b in a.first}),
            set(),
        )
        for column in sorted({one.group.columns[0] for one in found if one.chance < _STEP_CHANCE}):
            axis = block.axes[column]
            if len(axis.cosines) > 2:
                known = [band for band in taken if band.partition.column == column]
                for step in self._steps(axis, [*axis.first, *axis.cosines[:2], *known], residuals):
                    stepped.add(step.group.columns)
                    yield step
        for place in _discoveries(np.array([one.chance for one in found]), n_known):
            # Steps get the first chance to explain what the bands saw.
            one = found[place]
            yield (
                one._replace(variance=one.variance / 1000) if one.group.columns in stepped else one
            )

    def _steps(self, axis: Axis, known: list[Band], residuals: Residuals) -> list[Candidate]:
        x = axis.x[self.block.rows]
        order = np.flatnonzero(~np.isin(x, axis.partition.cases) & ~np.isnan(x))
        order = order[x[order].argsort()]
        below, above, variances = best_steps(
            x[order],
            np.vstack([self.block.values(band)[:, order] for band in dict.fromkeys(known)]),
            residuals.gradients[:, order],
            residuals.hessians[order],
            self.design_effects[axis.partition.column],
        )
        bands = axis.with_steps(below, above, self.weight) if len(below) else []
        return [Candidate(-np.inf, v, Group([b])) for v, b in zip(variances, bands, strict=True)]

    def pairs(self, residuals: Residuals) -> list[Candidate]:
        """The surest new pairs, and finer groups for those that the model has."""
        if not self.max_pairs or len(self._ladders) < 2:
            return []
        ladders = self._ladders
        taken = {group for group in self.block.groups if len(group) == 2}
        known = {group.columns for group in taken}
        coarse = [ladder[0] for ladder in ladders.values()]
        next_band = {a: b for bands in ladders.values() for a, b in pairwise(bands)}
        finer = [
            group
            for a, b in filter(taken.__contains__, self.block.groups)
            for group in (Group([next_band.get(a, a), b]), Group([a, next_band.get(b, b)]))
            if group not in taken
        ]
        finer = list(dict.fromkeys(finer))
        n_wanted = min(self.max_pairs - len(known), _PAIRS_PER_ROUND)
        bands = list(dict.fromkeys([*coarse * (n_wanted > 0), *(b for g in finer for b in g)]))
        if not bands:
            return []
        evidence, place = self._products(bands, residuals), {b: i for i, b in enumerate(bands)}

        at = np.array([[place[band] for band in group] for group in finer], np.intp).reshape(-1, 2)
        chances, variances = evidence[:, at[:, 0], at[:, 1]]
        surest = _discoveries(chances, len(taken) - len(known))
        found = [Candidate(chances[i], variances[i], finer[i]) for i in surest]
        self.block.n_tried |= Counter(
            group.kind for group in [*self.block.groups, *finer] if len(group) == 2
        )
        if n_wanted > 0:
            is_open, index = self._allowed.copy(), {column: i for i, column in enumerate(ladders)}
            for a, b in known:
                is_open[index[a], index[b]] = False
            first, second = is_open.nonzero()
            chances, variances = evidence[:, first, second]
            for i in _discoveries(chances, len(known))[:n_wanted]:
                group = Group([coarse[first[i]], coarse[second[i]]])
                found.append(Candidate(chances[i], variances[i], group))
        self.block.n_tried[Group(coarse[:2]).kind] = int(self._allowed.sum())
        return found

    def _products(self, bands: list[Band], residuals: Residuals) -> np.ndarray:
        """The (2, n_bands, n_bands) evidence for the products of each two bands."""
        values = np.concatenate(list(map(self.block.values, bands)))
        squares = sum(np.square((values * g) @ values.T, dtype=float) for g in residuals.gradients)
        values *= values
        values *= np.sqrt(residuals.variances)
        noise = (values @ values.T).astype(float)
        starts = _starts(bands)
        parts = np.add.reduceat(np.add.reduceat([squares, noise, noise**2], starts, 1), starts, 2)
        effects = self.design_effects[[band.partition.column for band in bands]]
        effect = np.minimum.outer(effects, effects)
        return _evidence(
            parts[0], parts[1] * effect, parts[2] * effect**2, len(residuals.gradients)
        )

    @cached_property
    def _allowed(self) -> np.ndarray:
        """Whether each two of the paired columns, in ascending order, may share a map."""
        columns = np.array(list(self._ladders))
        is_allowed = columns[:, None] < columns
        if self.interactions is not None:
            used = columns[:, None] == np.arange(len(self.design_effects))
            is_allowed &= self.interactions.allowed(used)[:, columns]
        return is_allowed

    @cached_property
    def _ladders(self) -> dict[int, list[Band]]:
        """The bands that pairs read of each column, the coarsest first."""
        block = self.block
        axes = {c: a for c, a in block.axes.items() if len(a.partition.cases) <= _MAX_PAIRED_LABELS}
        curves = {column: np.zeros((1, len(axis.weights))) for column, axis in axes.items()}
        for one in block.expansions():
            curves[one.axes[0].partition.column] = one.table(block.coefficients)
        strengths = [np.square(curves[c]).sum(axis=0) @ axis.weights for c, axis in axes.items()]
        strongest = surest_first(-np.array(strengths))[:_MAX_PAIRED_COLUMNS]
        return {
            column: [
                _coarse_band(axes[column], curves[column]),
                *axes[column].cosines[1:_PAIRED_BANDS],
            ]
            for column in np.array(list(axes), np.intp)[np.sort(strongest)].tolist()
        }


def _coarse_band(axis: Axis, curves: np.ndarray) -> Band:
    """A column's first functions and its fitted curve, which makes products of effects cheap."""
    # In a long tail, the product of two lines would be enormous.
    bands = [band for band in axis.first if band.kind not in ("line", "tail") or not axis.cosines]
    parts = [
        band.partition.moved(band.functions, axis.partition) / (1 + (band.kind == "line"))
        for band in bands
    ]
    variances = np.square(curves) @ axis.weights
    if variances.any() and np.count_nonzero(axis.weights) > 2:
        parts.append(curves[[variances.astype(np.float32).argmax()]] / np.sqrt(2 * variances.max()))
    # A rotation leaves the prior as it is, and makes the functions' scores independent.
    functions = np.concatenate(parts)
    variances, vectors = np.linalg.eigh((functions * axis.weights) @ functions.T)
    main = vectors.T[variances > _MIN_COARSE_SHARE * variances[-1]][-_MAX_COARSE:]
    return Band(axis.partition, main @ functions, "coarse")


def _starts(bands: list[Band]) -> list[int]:
    return list(accumulate(map(len, bands[:-1]), initial=0))


def _evidence(
    squares: np.ndarray, noise: np.ndarray, noise_squared: np.ndarray, n_outputs: int
) -> np.ndarray:
    """The p-values and the variances of groups, from their sums of s**2, of v and of v**2."""
    scale = (noise_squared + 1e-200) / (noise + 1e-100)
    chances = chdtrc(n_outputs * noise / scale + 1e-9, squares / scale)
    # Where a p-value is too small to round, the sum itself ranks the groups.
    chances = np.where(chances > 1e-30, chances, -squares / scale)
    return np.array([chances, np.abs(squares / n_outputs - noise) / (noise_squared + 1e-200)])


def surest_first(chances: np.ndarray) -> np.ndarray:
    # Rounded, so that columns which are alike tie in any units, and the first wins.
    return chances.astype(np.float32).argsort(kind="stable")


def _discoveries(chances: np.ndarray, n_known: int) -> list[int]:
    """The places of the surest, of which a set share may be false (Benjamini and Hochberg)."""
    order = surest_first(chances)
    limits = _LENIENCY * (n_known + np.arange(1, len(order) + 1)) / (n_known + len(order))
    return order[: np.flatnonzero(chances[order] < limits).max(initial=-1) + 1].tolist()
