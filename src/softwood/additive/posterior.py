"""Penalised Newton steps, with each group's prior variance learnt from the likelihood.

A *group* is one band, or the products of two bands of different columns. Its coefficients b are
independent Gaussians of variance t. With S their posterior covariance, the group has
``df = sum(1 - diag(S) / t)`` degrees of freedom, and each step is followed by the update::

    t = (sum(b**2) + usual t) / (df + 1)

This is MacKay's and Fellner and Schall's (Wood and Fasiolo, 2017, "A generalized Fellner-Schall
method for smoothing parameter optimization"), with one more observation of the geometric mean of
the variances of that kind of group.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import get_lapack_funcs

from softwood.additive.partitions import Axis, Band
from softwood.core.terms import Hats, Partition, table_at, table_sums
from softwood.utils.blocks import row_blocks

# In the loss's units. The greatest keeps separable classes finite, and is the intercept's.
_MIN_VARIANCE, _MAX_VARIANCE, _INTERCEPT_VARIANCE = 1e-12, 100.0, 1e6
_USUAL_OBSERVATIONS, _SLACK = 1.0, 1
# The hessians are worked out again once the rows' have changed by this share.
_MAX_DRIFT = 0.25


@dataclass(frozen=True)
class Group:
    """The products of one function from each of one or two bands, by ascending column."""

    bands: tuple[Band, ...]

    def __len__(self) -> int:
        return len(self.bands[0]) * (len(self.bands[1]) if len(self.bands) > 1 else 1)

    @cached_property
    def columns(self) -> tuple[int, ...]:
        return tuple(band.partition.column for band in self.bands)

    @cached_property
    def kind(self) -> str:
        return " by ".join(sorted(band.kind for band in self.bands))


@dataclass(frozen=True)
class Expansion:
    """The way from coefficients to one term's table.

    Attributes
    ----------
    axes : list of Axis
    functions : list of (n_functions, n_slots) arrays
        Those of each axis, on its partition.
    places : (*n_functions,) int
        The coefficient of each function or product; -1 if it has none.
    """

    axes: list[Axis]
    functions: list[np.ndarray]
    places: np.ndarray

    def factors(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients[:, self.places] * (self.places >= 0)

    def table(self, coefficients: np.ndarray) -> np.ndarray:
        table = self.factors(coefficients) @ self.functions[-1]
        return table if len(self.axes) == 1 else self.functions[0].T @ table

    def add_sums(self, per_row: np.ndarray, totals: np.ndarray) -> None:
        """Add each coefficient's function, summed over all rows with (k, n_rows) factors."""
        shape = [len(axis.partition) for axis in self.axes]
        sums = table_sums(per_row, [axis.hats for axis in self.axes], shape) @ self.functions[-1].T
        sums = sums if len(self.axes) == 1 else self.functions[0] @ sums
        totals[:, self.places[self.places >= 0]] += sums[:, self.places >= 0]


class Block(ABC):
    """Coefficients that take a Newton step together.

    Attributes
    ----------
    coefficients, df : (n_outputs, n_coefficients) float
    variances : (n_outputs, n_groups) float
    starts : (n_groups,) int
        Each group's first coefficient.
    design_effects : (n_groups,) float
        By how much the user's groups of rows raise the noise that each one meets.
    """

    coefficients: np.ndarray
    df: np.ndarray
    variances: np.ndarray
    starts: np.ndarray
    design_effects: np.ndarray

    @abstractmethod
    def output(self, coefficients: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def sums(self, per_row: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def factorise(self, hessians: np.ndarray, dispersion: float) -> None:
        """Prepare `solve`, and set `df`."""

    @abstractmethod
    def solve(self, gradient: np.ndarray) -> np.ndarray: ...

    @property
    def precision(self) -> np.ndarray:
        sizes = np.append(self.starts[1:], self.coefficients.shape[1]) - self.starts
        return (self.design_effects / self.variances).repeat(sizes, axis=1)

    def learn_variances(self, is_shared: bool) -> None:
        """With `is_shared`, all outputs have the same."""
        squares, df = np.add.reduceat([np.square(self.coefficients), self.df], self.starts, axis=2)
        if is_shared:
            squares[:], df[:] = squares.sum(axis=0), df.mean(axis=0) * max(len(df) - _SLACK, 1)
        found = (squares + _USUAL_OBSERVATIONS * self._usual()) / (df + _USUAL_OBSERVATIONS)
        is_free = self.variances == _INTERCEPT_VARIANCE
        self.variances = np.where(is_free, self.variances, found.clip(_MIN_VARIANCE, _MAX_VARIANCE))

    def _usual(self) -> np.ndarray:
        return self.variances


class LabelBlock(Block):
    """One coefficient for each label of a category that has very many. Its hessian is diagonal."""

    def __init__(self, axis: Axis, rows: np.ndarray | slice, variance: float, n_outputs: int):
        self.axis, self.slot = axis, axis.hats.slot[rows]
        self.coefficients, self.df = np.zeros((2, n_outputs, len(axis.partition)))
        self.variances = np.full((n_outputs, 1), variance)
        self.starts, self.design_effects = np.zeros(1, np.intp), np.ones(1)

    def output(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients.take(self.slot, axis=1)

    def sums(self, per_row: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(self.slot, one, len(self.axis.partition)) for one in per_row])

    def factorise(self, hessians: np.ndarray, dispersion: float) -> None:
        information = self.sums(hessians) / dispersion
        self.posterior_variances = 1 / (information + self.precision)
        self.df = information * self.posterior_variances

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return gradient * self.posterior_variances


class DenseBlock(Block):
    """The intercept and all groups, with their functions' values on some rows.

    Attributes
    ----------
    groups : list of Group
    design : (n_coefficients, n_rows) float
    grams : (n_outputs, n_coefficients, n_coefficients) float or None
        The hessians of half the deviance; None when they are to be made anew.
    roots : like `grams`
        With ``root.T @ root`` the posterior covariance.
    all_rows : list of Expansion or None
        Once set, outputs and sums are over all rows, and `grams` stay those of the sample.
    """

    def __init__(
        self,
        axes: dict[int, Axis],
        rows: np.ndarray | slice,
        constant: np.ndarray,
        like: np.ndarray,
    ) -> None:
        self.axes, self.rows = axes, rows
        self.groups: list[Group] = []
        self.design = np.ones((1, len(like)), like.dtype)
        self.coefficients, self.df = constant[:, None].copy(), np.ones((len(constant), 1))
        self.variances = np.full((len(constant), 1), _INTERCEPT_VARIANCE)
        self.starts, self.design_effects = np.zeros(1, np.intp), np.ones(1)
        self.grams: np.ndarray | None = None
        self.all_rows: list[Expansion] | None = None
        self._hessians = np.zeros((len(constant), len(like)))
        self._hats: dict[Partition, Hats] = {}
        self._values: dict[Band, np.ndarray] = {}

    def hats(self, partition: Partition) -> Hats:
        if partition not in self._hats:
            axis = self.axes[partition.column]
            is_known = partition is axis.partition
            slot, share = (
                (one[self.rows] for one in axis.hats)
                if is_known
                else partition.hats(axis.x[self.rows])
            )
            self._hats[partition] = Hats(slot, share.astype(self.design.dtype))
        return self._hats[partition]

    def values(self, band: Band) -> np.ndarray:
        """A band's functions on the rows."""
        if band not in self._values:
            functions = band.functions.astype(self.design.dtype)
            self._values[band] = self.hats(band.partition).of(functions)
        return self._values[band]

    def add(self, groups: Sequence[Group], variances: Sequence[float]) -> None:
        n_outputs, size = self.coefficients.shape
        starts = np.cumsum([size, *map(len, groups)])
        design = np.empty((starts[-1], self.design.shape[1]), self.design.dtype)
        design[:size] = self.design
        for group, start in zip(groups, starts.tolist(), strict=False):
            first, *others = map(self.values, group.bands)
            part = design[start : start + len(group)].reshape(len(first), -1, design.shape[1])
            np.multiply(first[:, None], others[0] if others else 1, part)
        self.groups, self.design = [*self.groups, *groups], design
        zeros = np.zeros((n_outputs, starts[-1] - size))
        self.coefficients, self.df = (
            np.hstack([self.coefficients, zeros]),
            np.hstack([self.df, zeros]),
        )
        self.variances = np.hstack([self.variances, np.tile(variances, (n_outputs, 1))])
        self.starts = np.append(self.starts, starts[:-1])
        self.design_effects = np.ones(len(self.starts))

    def output(self, coefficients: np.ndarray) -> np.ndarray:
        if self.all_rows is None:
            return coefficients.astype(self.design.dtype) @ self.design
        output = coefficients[:, :1]
        for one in self.all_rows:
            output = output + table_at(one.table(coefficients), [axis.hats for axis in one.axes])
        return output

    def sums(self, per_row: np.ndarray) -> np.ndarray:
        if self.all_rows is None:
            return (per_row @ self.design.T).astype(float)
        totals = np.zeros(self.coefficients.shape)
        totals[:, 0] = per_row.sum(axis=1, dtype=float)
        for one in self.all_rows:
            one.add_sums(per_row, totals)
        return totals

    def factorise(self, hessians: np.ndarray, dispersion: float) -> None:
        if self.all_rows is None:
            drift = np.abs(hessians - self._hessians).sum(axis=1) / hessians.sum(axis=1)
            if drift.max() > _MAX_DRIFT:
                self.grams, self._hessians = None, hessians
            self.grams = np.array([self._gram(*pair) for pair in enumerate(self._hessians)])
        assert self.grams is not None
        precision = self.precision
        self.roots = np.array(list(map(_inverse_root, self.grams / dispersion, precision)))
        self.df = (1 - np.einsum("kij,kij->kj", self.roots, self.roots) * precision).clip(0)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        halves = self.roots @ gradient.astype(self.roots.dtype)[:, :, None]
        return (halves.swapaxes(1, 2) @ self.roots)[:, 0].astype(float)

    def expansions(self) -> list[Expansion]:
        """One for each column and each pair that has a group."""
        by_columns: dict[tuple[int, ...], list[tuple[Group, int]]] = {}
        for group, start in zip(self.groups, self.starts[1:].tolist(), strict=True):
            by_columns.setdefault(group.columns, []).append((group, start))
        return [self._expansion(columns, by_columns[columns]) for columns in sorted(by_columns)]

    def _expansion(self, columns: tuple[int, ...], groups: list[tuple[Group, int]]) -> Expansion:
        axes, functions, spans = [self.axes[column] for column in columns], [], []
        for side, axis in enumerate(axes):
            span, size = {}, 0
            for band in dict.fromkeys(group.bands[side] for group, _ in groups):
                span[band], size = slice(size, size + len(band)), size + len(band)
            moved = [band.partition.moved(band.functions, axis.partition) for band in span]
            functions.append(np.concatenate(moved))
            spans.append(span)
        places = np.full([len(one) for one in functions], -1)
        for group, start in groups:
            part = places[tuple(span[band] for span, band in zip(spans, group.bands, strict=True))]
            part[...] = np.arange(start, start + len(group)).reshape(part.shape)
        return Expansion(axes, functions, places)

    def _gram(self, output: int, hessian: np.ndarray) -> np.ndarray:
        """Only the new functions' part is worked out, if the hessians are as they were."""
        size = len(self.design)
        n_known = 0 if self.grams is None else self.grams.shape[1]
        gram = np.zeros((size, size), self.design.dtype)
        if self.grams is not None:
            gram[:n_known, :n_known] = self.grams[output]
        root = np.sqrt(hessian)
        for rows in row_blocks(len(hessian), size) if n_known < size else ():
            new = self.design[n_known:, rows] * root[rows]
            gram[n_known:, n_known:] += new @ new.T
            if n_known:
                gram[n_known:, :n_known] += (new * root[rows]) @ self.design[:n_known, rows].T
        return gram

    def _usual(self) -> np.ndarray:
        kinds: dict[str, int] = {"": 0}
        kind = np.array([0, *(kinds.setdefault(group.kind, len(kinds)) for group in self.groups)])
        members = kind[:, None] == np.arange(len(kinds))
        return np.exp(np.log(self.variances) @ members / members.sum(axis=0))[:, kind]


def _inverse_root(information: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor of a hessian, of which the lower triangle is given."""
    potrf, trtri = get_lapack_funcs(("potrf", "trtri"), [information])
    diagonal, jitter = information.diagonal().copy(), 10 * float(np.finfo(information.dtype).eps)
    while True:
        np.fill_diagonal(information, diagonal * (1 + jitter) + precision)
        factor, failed = potrf(information, lower=1)
        if not failed or jitter > 1:
            return trtri(factor, lower=1, overwrite_c=1)[0]
        jitter *= 10
