"""Which groups to add next: finer bands, sharp steps, and pairs of columns.

A candidate's functions f have the scores ``s = sum(f g)`` against the rows' gradients g, and noise
alone gives each the variance v. The group is added if ``sum(s**2)`` exceeds ``sum(v)`` by some
standard deviations, which are ``sqrt(2 sum(v**2))``.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softwood.additive.partitions import Axis, Band
from softwood.additive.posterior import DenseBlock, Group
from softwood.data.constraints import Interactions

# The standard deviations by which a finer band, and a new pair, must beat chance.
MIN_Z, _MIN_PAIR_Z = 2.0, 2.0
# A step must gain this chi-square beyond what the best of all places does by chance.
_STEP_MARGIN = 6.0
_STEPS_PER_ROUND = 4
# Pairs are sought among this many of the strongest columns. A larger map could not be read.
_MAX_PAIRED_COLUMNS, _MAX_PAIRED_LABELS = 48, 32
# A pair reads no finer bands of cosines than this many, nor more labels singly.
_PAIRED_BANDS, _MAX_FLAGS = 3, 8
_PAIRS_PER_ROUND = 10
_CLIP = 99
_CURVE, _LINE, _FLAG = 0.7, 0, 1.0
_FINER_Z = 2.0


class Candidate(NamedTuple):
    """A group, its standard deviations above chance, and an estimate of its variance."""

    z: float
    variance: float
    group: Group


class Residuals(NamedTuple):
    """Each row's derivatives of half the deviance over the dispersion, and its gradient's variance.

    The gradients are (n_outputs, n_rows); the others are the means over the outputs.
    """

    gradients: np.ndarray
    hessians: np.ndarray
    variances: np.ndarray


def _evidence(
    squares: np.ndarray, noise: np.ndarray, noise_squared: np.ndarray, n_outputs: int
) -> tuple[np.ndarray, np.ndarray]:
    """The z and the variance of groups, from their sums of s**2, of v and of v**2."""
    excess, noise_squared = squares / n_outputs - noise, noise_squared + 1e-300
    return excess / np.sqrt(2 * noise_squared / n_outputs), np.abs(excess) / noise_squared


@dataclass(eq=False)
class Search:
    """Proposes groups to a block. `design_effects` are by column."""

    block: DenseBlock
    weight: np.ndarray
    max_pairs: int
    interactions: Interactions | None
    design_effects: np.ndarray

    def __post_init__(self) -> None:
        self._ladders: dict[int, list[Band]] | None = None

    def bands(self, axis: Axis, bands: list[Band], residuals: Residuals) -> list[Candidate]:
        """The candidates among some bands of one partition."""
        if not bands:
            return []
        partition, n_outputs = bands[0].partition, len(residuals.gradients)
        per_row = np.vstack([residuals.gradients, residuals.variances])
        sums = self.block.hats(partition).sums(per_row, len(partition))
        functions = np.concatenate([band.functions for band in bands])
        noise = np.square(functions) @ sums[-1] * self.design_effects[partition.column]
        parts = [np.square(functions @ sums[:-1].T).sum(axis=1), noise, np.square(noise)]
        starts = np.cumsum([0, *map(len, bands[:-1])])
        z, variances = _evidence(*np.add.reduceat(parts, starts, axis=1), n_outputs)
        return list(map(Candidate, z.tolist(), variances.tolist(), [Group((b,)) for b in bands]))

    def curves(self, residuals: Residuals) -> Iterator[Candidate]:
        """For each column whose curve lacks detail, its steps or else its finer bands."""
        taken = {group.bands[0] for group in self.block.groups if len(group.bands) == 1}
        for axis in self.block.axes.values():
            bands = list(dict.fromkeys([*axis.first, *axis.cosines, *axis.others]))
            for partition in dict.fromkeys(band.partition for band in bands):
                left = [b for b in bands if b not in taken and b.partition is partition]
                found = [one for one in self.bands(axis, left, residuals) if one.z > MIN_Z]
                if found and len(axis.cosines) > 2:
                    known = [*axis.first, *axis.cosines[:2]]
                    known += [b for b in taken if b.partition.column == partition.column]
                    found = self._steps(axis, list(dict.fromkeys(known)), residuals) or found
                yield from found

    def _steps(self, axis: Axis, known: list[Band], residuals: Residuals) -> list[Candidate]:
        """Steps between neighbouring values that explain what the `known` bands cannot."""
        x = axis.x[self.block.rows]
        order = np.flatnonzero(~np.isin(x, axis.partition.cases) & ~np.isnan(x))
        order = order[x[order].argsort()]
        x, root = x[order], np.sqrt(residuals.hessians[order], dtype=float)
        cuts = np.flatnonzero(x[1:] > x[:-1])
        if not len(cuts):
            return []
        basis = np.vstack([root, *(self.block.values(band)[:, order] * root for band in known)])
        eigenvalues, vectors = np.linalg.eigh(basis @ basis.T)
        is_kept = eigenvalues > 1e-9 * eigenvalues[-1]
        basis = (vectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T @ basis
        left = residuals.gradients[:, order] / root
        information = np.square(root).cumsum()[cuts]
        # A step's evidence comes from the rows beside it, and so does its noise.
        sums = np.zeros((2, len(x) + 1))
        np.cumsum([residuals.variances[order], np.square(root)], axis=1, out=sums[:, 1:])
        reach = len(x) // 16 + 1
        near = sums[:, np.minimum(cuts + 1 + reach, len(x))] - sums[:, (cuts + 1 - reach).clip(0)]
        noise = np.maximum(near[0] / near[1], 1) * self.design_effects[axis.partition.column]
        floor, new, found = 1e-6 * information[-1], basis, []
        while len(found) < _STEPS_PER_ROUND:
            left -= (left @ new.T) @ new
            information -= np.square((new * root).cumsum(axis=1)[:, cuts]).sum(axis=0)
            scores = np.square((left * root).cumsum(axis=1)[:, cuts]).sum(axis=0)
            chi_squares = scores / np.maximum(information, floor) / noise
            best = int(chi_squares.astype(np.float32).argmax())
            if chi_squares[best] < 2 * np.log(len(cuts)) + _STEP_MARGIN + 2 * len(left):
                break
            found.append(
                (cuts[best], chi_squares[best] / max(information[best], floor) / len(left))
            )
            new = np.where(np.arange(len(x)) <= cuts[best], root, 0)[None]
            new -= (new @ basis.T) @ basis
            new /= np.linalg.norm(new)
            basis = np.vstack([basis, new])
        if not found:
            return []
        at, variances = map(np.array, zip(*found, strict=True))
        bands = axis.with_steps(x[at], x[at + 1], self.weight)
        return [Candidate(np.inf, v, Group((b,))) for v, b in zip(variances, bands, strict=True)]

    def pairs(self, residuals: Residuals) -> list[Candidate]:
        """The strongest new pairs, and finer groups for those that the model has."""
        if self._ladders is None:
            self._ladders = self._pair_bands() if self.max_pairs else {}
        ladders, taken = self._ladders, set(self.block.groups)
        if len(ladders) < 2:
            return []
        known = {group.columns for group in taken if len(group.bands) == 2}
        found = []
        if len(known) < self.max_pairs:
            bands = [ladder[0] for ladder in ladders.values()]
            z, variances = self._products(bands, bands, residuals)
            z = np.triu(z * self._allowed(list(ladders)), 1)
            for place in np.argsort(-z.astype(np.float32), axis=None, kind="stable").tolist():
                a, b = divmod(place, len(bands))
                group = Group((bands[a], bands[b]))
                n_wanted = min(self.max_pairs - len(known), _PAIRS_PER_ROUND)
                if z[a, b] < _MIN_PAIR_Z or len(found) == n_wanted:
                    break
                if group not in taken:
                    found.append(Candidate(z[a, b], variances[a, b], group))
        for columns in sorted(known):
            first, second = (ladders[column] for column in columns)
            has = np.array([[Group((a, b)) in taken for b in second] for a in first])
            is_next = np.zeros_like(has)
            is_next[1:] |= has[:-1]
            is_next[:, 1:] |= has[:, :-1]
            places = np.argwhere(is_next & ~has)
            if len(places):
                n_first, n_second = places.max(axis=0) + 1
                z, variances = self._products(first[:n_first], second[:n_second], residuals)
                found += [
                    Candidate(z[a, b], variances[a, b], Group((first[a], second[b])))
                    for a, b in places.tolist()
                    if z[a, b] > _FINER_Z
                ]
        return found

    def _products(
        self, first: list[Band], second: list[Band], residuals: Residuals
    ) -> tuple[np.ndarray, np.ndarray]:
        """The z and the variance of each product of a `first` band and a `second`."""
        a, b = (np.concatenate(list(map(self.block.values, bands))) for bands in (first, second))
        squares = sum(np.square((a * one) @ b.T, dtype=float) for one in residuals.gradients)
        noise = ((np.square(a) * residuals.variances) @ np.square(b).T).astype(float)
        parts = np.array([squares, noise, np.square(noise)])
        effects = []
        for side, bands in enumerate((first, second), 1):
            parts = np.add.reduceat(parts, np.cumsum([0, *map(len, bands[:-1])]), axis=side)
            effects.append(self.design_effects[[band.partition.column for band in bands]])
        effect = np.minimum.outer(*effects)
        return _evidence(
            parts[0], parts[1] * effect, parts[2] * effect**2, len(residuals.gradients)
        )

    def _allowed(self, columns: list[int]) -> np.ndarray | bool:
        if self.interactions is None:
            return True
        used = np.array(columns)[:, None] == np.arange(len(self.design_effects))
        return self.interactions.allowed(used)[:, columns]

    def _pair_bands(self) -> dict[int, list[Band]]:
        """Each column's bands for pairs, the coarsest first. That one has its fitted curve."""
        curves = {
            one.axes[0].partition.column: one.table(self.block.coefficients)
            for one in self.block.expansions()
        }
        axes = self.block.axes
        strengths = {
            column: np.square(curves[column]) @ axis.weights if column in curves else np.zeros(1)
            for column, axis in axes.items()
            if len(axis.partition.cases) <= _MAX_PAIRED_LABELS
        }
        strongest = sorted(strengths, key=lambda column: -np.float32(strengths[column].sum()))
        ladders = {}
        for column in sorted(strongest[:_MAX_PAIRED_COLUMNS]):
            axis, strength = axes[column], strengths[column]
            parts = []
            for band in axis.first:
                functions = band.partition.moved(band.functions, axis.partition)
                if band.kind == "labels":
                    commonest = np.argsort(
                        -(np.square(functions) @ axis.weights).astype(np.float32), kind="stable"
                    )
                    functions = _FLAG * functions[commonest[:_MAX_FLAGS]]
                if band.kind == "line" and axis.cosines and not _LINE:
                    continue
                parts.append(functions * ((_LINE or 0.5) if band.kind == "line" else 1))
            if _CURVE and strength.any() and np.count_nonzero(axis.weights) > 2:
                curve = curves[column][[strength.argmax()]]
                parts.append(_CURVE * (curve / np.sqrt(strength.max())).clip(-_CLIP, _CLIP))
            coarse = Band(axis.partition, np.concatenate(parts), "coarse")
            ladders[column] = [coarse, *axis.cosines[1:_PAIRED_BANDS]]
        return ladders
