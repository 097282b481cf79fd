"""The coefficients of a fit, in blocks that each take a penalised Newton step.

A *group* is one band, or the products of two bands of different columns. Its coefficients are
independent Gaussians of one variance t. With S their posterior covariance, each has
``1 - diag(S) / t`` degrees of freedom.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, compress
from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs

from softwood.additive.partitions import Axis, Band
from softwood.additive.priors import learnt_variances
from softwood.core.terms import Hats, Partition, table_at, table_sums
from softwood.utils.blocks import row_blocks, slices

_INTERCEPT_VARIANCE = 1e6
# A variance moves this share of the way to its estimate, in logarithms. Turning back, it moves at
# most this share of its last move.
_DAMPING = 0.5
# The hessians are worked out again once the rows' have changed by this share.
_MAX_DRIFT = 0.25
# A rival that was left out may still have a small variance, and counts as at least this much of one
# that has none. It counts the more, the more rivals there are for each row.
_RIVAL_WEIGHT = 0.27


class Group(tuple[Band, ...]):
    """One band, or two by ascending column, with a coefficient for each product of functions."""

    __slots__ = ()

    @property
    def size(self) -> int:
        return len(self[0].functions) * (len(self[1].functions) if len(self) > 1 else 1)

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple([band.partition.column for band in self])

    @property
    def kind(self) -> str:
        return self[0].kind if len(self) == 1 else " by ".join(sorted([self[0].kind, self[1].kind]))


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
    """Coefficients that take a Newton step together, in groups.

    Attributes
    ----------
    coefficients, df : (n_outputs, n_coefficients) float
    sizes, kinds : (n_groups,) int
    variances, moves : (n_outputs, n_groups) float
        The prior variances, and the last changes of their logarithms.
    design_effects : (n_groups,) float
        The noise that each group meets, over the mean.
    """

    def __init__(self, coefficients: np.ndarray, variance: float) -> None:
        self.coefficients, self.df = coefficients, np.zeros(coefficients.shape)
        self.sizes, self.kinds = np.array([coefficients.shape[1]]), np.zeros(1, np.intp)
        self.variances = np.full((len(coefficients), 1), variance)
        self.moves, self.design_effects = np.zeros_like(self.variances), np.ones(1)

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
        return (self.design_effects / self.variances).repeat(self.sizes, axis=1)

    def by_group(self, per_coefficient: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_coefficient, self.sizes.cumsum() - self.sizes, axis=-1)

    def learn_variances(self, is_shared: bool) -> None:
        """With `is_shared`, all outputs have the same."""
        found = np.empty_like(self.variances)
        for outputs in [slice(None)] if is_shared else slices(len(self.df), 1):
            own = self.coefficients[outputs], self.df[outputs], self.variances[outputs][0]
            found[outputs] = learnt_variances(*own, self.sizes, self.kinds, self._n_rivals())
        moves = _DAMPING * np.log(found / self.variances) * (self.variances < _INTERCEPT_VARIANCE)
        # Groups that can stand in for each other would overshoot together, back and forth.
        limits = np.where(moves * self.moves < 0, _DAMPING * np.abs(self.moves), np.inf)
        self.moves = moves.clip(-limits, limits)
        self.variances = self.variances * np.exp(self.moves)

    def _n_rivals(self) -> np.ndarray:
        return np.zeros(1)


class LabelBlock(Block):
    """One coefficient for each label of a category that has very many. Its hessian is diagonal."""

    def __init__(
        self, axis: Axis, rows: np.ndarray | slice, variance: float, n_outputs: int
    ) -> None:
        super().__init__(np.zeros((n_outputs, len(axis.partition))), variance)
        self.axis, self.slot = axis, axis.hats.slot[rows]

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
        The intercept comes before them in every array.
    n_tried : dict
        How many groups of each kind were candidates.
    design : (n_coefficients, n_rows) float
    grams : (n_outputs, n_coefficients, n_coefficients) float or None
        The hessians of half the deviance; None when they are to be made anew.
    roots : list of (n_coefficients, n_coefficients) float
        With ``root.T @ root`` each output's posterior covariance.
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
        super().__init__(constant[:, None].copy(), _INTERCEPT_VARIANCE)
        self.axes, self.rows = axes, rows
        self.groups: list[Group] = []
        self.design = np.ones((1, len(like)), like.dtype)
        self.n_tried = {"": 0}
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

    def keep(self, is_kept: np.ndarray) -> None:
        """Take out all other groups."""
        kept = np.flatnonzero(is_kept.repeat(self.sizes))
        self.groups, self.design = list(compress(self.groups, is_kept[1:])), self.design[kept]
        self.grams = None if self.grams is None else self.grams.take(kept, 1).take(kept, 2)
        self.coefficients, self.df = self.coefficients[:, kept], self.df[:, kept]
        for name in ("sizes", "kinds", "variances", "moves", "design_effects"):
            setattr(self, name, getattr(self, name)[..., is_kept])

    def add(self, groups: Sequence[Group], variances: Sequence[float]) -> None:
        sizes, size = [group.size for group in groups], len(self.design)
        design = np.empty((size + sum(sizes), self.design.shape[1]), self.design.dtype)
        design[:size] = self.design
        for group, start in zip(groups, accumulate(sizes, initial=size), strict=False):
            first, *others = map(self.values, group)
            part = design[start : start + group.size].reshape(len(first), -1, design.shape[1])
            np.multiply(first[:, None], others[0] if others else 1, part)
        self.groups, self.design = [*self.groups, *groups], design
        kinds = [group.kind for group in groups]
        self.n_tried |= {kind: 0 for kind in kinds if kind not in self.n_tried}
        places = {kind: place for place, kind in enumerate(self.n_tried)}
        added: dict[str, Any] = {
            "coefficients": np.zeros(sum(sizes)),
            "df": np.zeros(sum(sizes)),
            "sizes": sizes,
            "kinds": [places[kind] for kind in kinds],
            "variances": variances,
            "moves": np.zeros(len(groups)),
            "design_effects": np.ones(len(groups)),
        }
        for name, entries in added.items():
            old = getattr(self, name)
            new = np.empty((*old.shape[:-1], len(entries)), old.dtype)
            new[...] = entries
            setattr(self, name, np.concatenate([old, new], axis=-1))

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
            if self.grams is None or self.grams.shape[1] < len(self.design):
                self.grams = np.array([self._gram(*pair) for pair in enumerate(self._hessians)])
        assert self.grams is not None
        precision = self.precision
        self.roots = [
            _inverse_root(gram, dispersion, own)
            for gram, own in zip(self.grams, precision, strict=True)
        ]
        variances = np.array([np.einsum("ij,ij->j", root, root) for root in self.roots])
        self.df = (1 - variances * precision).clip(0)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        pairs = zip(self.roots, gradient.astype(self.design.dtype), strict=True)
        return np.array([(root @ own) @ root for root, own in pairs], dtype=float)

    def expansions(self) -> list[Expansion]:
        """One for each column and each pair that has a group."""
        by_columns: dict[tuple[int, ...], list[tuple[Group, int]]] = {}
        for group, start in zip(self.groups, self.sizes.cumsum().tolist(), strict=False):
            by_columns.setdefault(group.columns, []).append((group, start))
        return [self._expansion(columns, by_columns[columns]) for columns in sorted(by_columns)]

    def _expansion(self, columns: tuple[int, ...], groups: list[tuple[Group, int]]) -> Expansion:
        axes, functions, spans = [self.axes[column] for column in columns], [], []
        for side, axis in enumerate(axes):
            span, size = {}, 0
            for band in dict.fromkeys(group[side] for group, _ in groups):
                span[band], size = slice(size, size + len(band)), size + len(band)
            moved = [band.partition.moved(band.functions, axis.partition) for band in span]
            functions.append(np.concatenate(moved))
            spans.append(span)
        places = np.full([len(one) for one in functions], -1)
        for group, start in groups:
            part = places[tuple(span[band] for span, band in zip(spans, group, strict=True))]
            part[...] = np.arange(start, start + group.size).reshape(part.shape)
        return Expansion(axes, functions, places)

    def _gram(self, output: int, hessian: np.ndarray) -> np.ndarray:
        """Only the new functions' part is worked out, if the hessians are as they were."""
        size = len(self.design)
        n_known = 0 if self.grams is None else self.grams.shape[1]
        gram = np.zeros((size, size), self.design.dtype)
        if self.grams is not None:
            gram[:n_known, :n_known] = self.grams[output]
        root = np.sqrt(hessian)
        for rows in row_blocks(len(hessian), size):
            new = self.design[n_known:, rows] * root[rows]
            gram[n_known:, n_known:] += new @ new.T
            if n_known:
                gram[n_known:, :n_known] += (new * root[rows]) @ self.design[:n_known, rows].T
        return gram

    def _n_rivals(self) -> np.ndarray:
        n_taken = np.bincount(self.kinds, minlength=len(self.n_tried))
        n_rivals = np.maximum(list(self.n_tried.values()) - n_taken, 0)
        return n_rivals * min(_RIVAL_WEIGHT * (1 + n_rivals.sum() / self.design.shape[1]), 1)


def _inverse_root(gram: np.ndarray, dispersion: float, precision: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor of a hessian. Only the lower triangle is read."""
    potrf, trtri = get_lapack_funcs(("potrf", "trtri"), [gram])
    jitter = 10 * float(np.finfo(gram.dtype).eps)
    while True:
        hessian = gram / dispersion
        np.fill_diagonal(hessian, hessian.diagonal() * (1 + jitter) + precision)
        # The transpose is in LAPACK's order, and needs no copy.
        factor, failed = potrf(hessian.T, overwrite_a=1)
        if not failed or jitter > 1:
            return trtri(factor, overwrite_c=1)[0].T
        jitter *= 10
