"""A whole fit: start with coarse curves, add what the residuals call for, and refit on all rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from softwood.additive.monotonic import constrained_step
from softwood.additive.partitions import Axis
from softwood.additive.posterior import Block, DenseBlock, LabelBlock
from softwood.additive.search import Candidate, Residuals, Search
from softwood.data.constraints import Interactions
from softwood.fuzzy.criterion import gradient_variances, null_dispersion
from softwood.fuzzy.sample import Sample
from softwood.fuzzy.subsampling import Subsampler

# Groups are chosen, and hessians worked out, on about this many rows.
_SAMPLED_ROWS = 30_000
# The most coefficients, and the most cells of all outputs' hessians.
_MAX_COEFFICIENTS, _MAX_HESSIAN_CELLS = 1200, 1 << 21
_MAX_ROUNDS = 5
# Newton steps at first, after each round that adds groups, and at the end.
_FIRST_TOL, _ROUND_TOL, _LAST_TOL, _MAX_STEPS, _INNER, _ABS, _V0 = 0.03, 0.1, 0.02, 8, 1, 0.3, 0.1
# In the noise, each degree of freedom counts this many times, which guards against rough fits.
_DF_WEIGHT = 1.4
# Noise below this share of the target's variance is taken for rounding.
_MIN_DISPERSION = 1e-6
# A row's noise is its squared residual, but for this share that is the mean of all.
_POOLED_NOISE = 0.3
_MAX_HALVINGS = 8


@dataclass(frozen=True)
class Options:
    """What the user allows. `directions` has -1, 0 or 1 for each column."""

    max_pairs: int
    interactions: Interactions | None
    directions: np.ndarray
    report: Callable[["Fit"], None] | None = None


class Fit:
    """The state of a fit.

    Attributes
    ----------
    sample : Sample
        The rows at work: a subsample of a large table at first, and all rows at the end.
    output : (n_outputs, n_rows) float
    dense : DenseBlock
    labels : list of LabelBlock
    dispersion : float
    """

    def __init__(self, whole: Sample, axes: dict[int, Axis], options: Options) -> None:
        self.whole, self.axes, self.options = whole, axes, options
        self.sample, rows = _subsample(whole, axes)
        self.output = self.sample.null_output.copy()
        self.dispersion = self.null_dispersion = null_dispersion(self.sample)
        self.dispersion = self._dispersion(*self._derivatives(), 1)
        self.dense = DenseBlock(axes, rows, self.sample.best_constant, self.sample.weight)
        n_outputs = len(self.output)
        self.labels = [
            LabelBlock(axis, rows, 0.1, n_outputs) for axis in axes.values() if not axis.first
        ]
        self.max_size = min(_MAX_COEFFICIENTS, np.sqrt(_MAX_HESSIAN_CELLS / n_outputs))
        self.correlations = np.zeros(len(options.directions))
        if whole.groups is not None:
            for column, axis in axes.items():
                codes = np.arange(len(axis.partition), dtype=float)
                if not len(axis.partition.knots):
                    np.random.default_rng(0).shuffle(codes)
                self.correlations[column] = whole.group_correlation(axis.hats.of(codes))
        self.search = Search(
            self.dense,
            whole.weight,
            options.max_pairs,
            options.interactions,
            1 + self.correlations * 0,
        )

    @property
    def blocks(self) -> list[Block]:
        return [self.dense, *self.labels]

    @property
    def df(self) -> float:
        """The degrees of freedom of the mean output."""
        return sum(block.df.sum() for block in self.blocks) / len(self.output)

    def run(self) -> "Fit":
        residuals, search = self._residuals(), self.search
        first = [c for a in self.axes.values() for c in search.bands(a, a.first, residuals)]
        self._add(first, 0.75 * self.max_size, is_first=True)
        self._descend(_FIRST_TOL)
        for _ in range(_MAX_ROUNDS):
            residuals = self._residuals()
            if not self._add([*search.curves(residuals), *search.pairs(residuals)], self.max_size):
                break
            self._descend(_ROUND_TOL)
        if self.sample is not self.whole:
            self._widen()
        self._descend(_LAST_TOL, is_last=True)
        return self

    def leverage(self) -> np.ndarray:
        """About the share of each training row's own noise that the fit has followed."""
        dense, data = self.dense, self.whole.data
        df = np.add.reduceat(dense.df.mean(axis=0), dense.starts) @ dense.design_effects
        leverage = np.full(len(data), df / self.whole.n_observations)
        for block in self.labels:
            partition = block.axis.partition
            n_rows = np.maximum(block.axis.weights * self.whole.n_observations, 1)
            slots = partition.hats(data.values[:, partition.column]).slot
            leverage += (block.df.mean(axis=0) * block.design_effects / n_rows)[slots]
        return leverage

    def _add(self, candidates: list[Candidate], max_size: float, is_first: bool = False) -> bool:
        """Add the surest candidates for which there is room."""
        size, taken = len(self.dense.design), []
        for one in sorted(candidates, key=lambda one: -np.float32(one.z)):
            if size + len(one.group) <= max_size:
                size += len(one.group)
                taken.append(one)
        variances = [min(max(one.variance, 1e-8), 1) for one in taken]
        if is_first:
            variances = [_V0 * (10 if self.sample.loss.has_fixed_dispersion else 1)] * len(taken)
        self.dense.add([one.group for one in taken], variances)
        return bool(taken)

    def _widen(self) -> None:
        self.sample = replace(self.whole, loss=self.sample.loss)
        self.null_dispersion = null_dispersion(self.sample)
        self.dense.all_rows = self.dense.expansions()
        for block in self.labels:
            block.slot = block.axis.hats.slot
        self.output = np.zeros_like(self.whole.target)
        for block in self.blocks:
            self.output += block.output(block.coefficients)
        self.dispersion = self._dispersion(*self._derivatives(), self.df)

    def _descend(self, tolerance: float, is_last: bool = False) -> None:
        """Take steps until one changes the deviance by less than a share, `tolerance`."""
        for _ in range(_MAX_STEPS):
            before = self._deviance(self.output)
            for block in self.blocks:
                gradients, hessians = self._derivatives()
                block.factorise(hessians, self.dispersion)
                self._step(block, gradients, is_last)
                for _ in range(
                    _INNER * (not self.sample.loss.is_quadratic and self.dense.all_rows is None)
                ):
                    self._step(block, self._derivatives()[0], is_last)
            change = abs(self._deviance(self.output) - before)
            self._learn_noise_and_variances()
            if change <= tolerance * before + _ABS * self.dispersion:
                break
        if self.options.report:
            self.options.report(self)

    def _deviance(self, output: np.ndarray) -> float:
        return self.sample.loss.deviance(output, self.sample.target, self.sample.weight)

    def _step(self, block: Block, gradients: np.ndarray, is_last: bool) -> None:
        """A Newton step, halved until it pays."""
        sample, coefficients, precision = self.sample, block.coefficients, block.precision
        gradient = block.sums(gradients) / self.dispersion + precision * coefficients
        step = -block.solve(gradient)
        is_forced = False
        if is_last and block is self.dense and self.options.directions.any():
            step, is_forced = constrained_step(self.dense, step, self.options.directions)
        change = block.output(step).astype(self.output.dtype)

        def objective(length: float) -> float:
            deviance = sample.loss.deviance(
                self.output + length * change, sample.target, sample.weight
            )
            return deviance / self.dispersion + np.vdot(
                precision, np.square(coefficients + length * step)
            )

        length = 1.0
        if not is_forced and not (sample.loss.is_quadratic and self.dense.all_rows is None):
            before = objective(0.0)
            while length > 2**-_MAX_HALVINGS and not objective(length) <= before * (1 + 1e-6):
                length /= 2
        block.coefficients = coefficients + length * step
        self.output += length * change

    def _learn_noise_and_variances(self) -> None:
        sample = self.sample
        loss = sample.loss.adapted(self.output, sample.target, sample.weight)
        if loss is not sample.loss and self.dense.all_rows is None:
            is_whole = sample is self.whole
            self.sample = replace(sample, loss=loss)
            self.whole = self.sample if is_whole else self.whole
        gradients, hessians = self._derivatives()
        self.dispersion = self._dispersion(gradients, hessians, self.df)
        for block in self.blocks:
            block.learn_variances(is_shared=loss.has_classes)
        if sample.groups is not None:
            self._learn_design_effects(gradients)

    def _learn_design_effects(self, gradients: np.ndarray) -> None:
        """Groups of rows raise the noise that a column meets, as far as it is constant in them."""
        sample, dense, correlations = self.sample, self.dense, self.correlations
        assert sample.groups is not None
        of_groups = np.array([1, *(correlations[list(one.columns)].min() for one in dense.groups)])
        df = np.add.reduceat(dense.df.mean(axis=0), dense.starts) @ of_groups
        df += sum(
            b.df.mean(axis=0).sum() * correlations[b.axis.partition.column] for b in self.labels
        )
        between = sum(np.square(np.bincount(sample.groups, one)).sum() for one in gradients)
        between *= sample.loss.coupling * _unbiasing(len(np.unique(sample.groups)), df)
        excess = max(between / (gradient_variances(sample, gradients).sum() + 1e-30) - 1, 0)
        self.search.design_effects = 1 + excess * correlations
        dense.design_effects = 1 + excess * of_groups
        for block in self.labels:
            block.design_effects = self.search.design_effects[[block.axis.partition.column]]

    def _derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        return self.sample.loss.derivatives(self.output, self.sample.target, self.sample.weight)

    def _dispersion(self, gradients: np.ndarray, hessians: np.ndarray, df: float) -> float:
        sample = self.sample
        if sample.loss.has_fixed_dispersion:
            return self.null_dispersion
        observed = float(gradient_variances(sample, gradients).sum() / hessians.sum())
        observed *= _unbiasing(sample.n_observations, _DF_WEIGHT * df)
        return max(observed, _MIN_DISPERSION * self.null_dispersion)

    def _residuals(self) -> Residuals:
        gradients, hessians = self._derivatives()
        sample, dispersion = self.sample, self.dispersion
        hessians = hessians.mean(axis=0) / dispersion
        expected = hessians * (sample.weight / sample.counts / dispersion)
        if not sample.loss.has_fixed_dispersion:
            observed = gradient_variances(sample, gradients).mean(axis=0) / dispersion**2
            pooled = hessians * (observed.sum() / hessians.sum())
            expected = _POOLED_NOISE * pooled + (1 - _POOLED_NOISE) * observed
        return Residuals(gradients / dispersion, hessians, expected / sample.loss.coupling)


def _unbiasing(n_observations: float, df: float) -> float:
    return n_observations / max(n_observations - df, n_observations / 4)


def _subsample(whole: Sample, axes: dict[int, Axis]) -> tuple[Sample, np.ndarray | slice]:
    """Rows are drawn the more surely, the larger their gradients and the rarer their slots."""
    if len(whole) <= 1.5 * _SAMPLED_ROWS:
        return whole, slice(None)
    gradients, _ = whole.loss.derivatives(whole.null_output, whole.target, whole.weight)
    rarity = np.ones(len(whole))
    for axis in axes.values():
        rarity += (1 / np.maximum(axis.weights, 1e-12) / len(axis.weights)).take(axis.hats.slot)
    parts = [whole.weight, whole.weight * rarity, *(np.square(gradients) / whole.weight)]
    priority = sum(part / (part.mean(dtype=float) + 1e-30) for part in parts)
    sample = Subsampler(whole, priority / priority.mean(dtype=float)).draw(_SAMPLED_ROWS)
    return sample, np.flatnonzero(np.isin(whole.rows, sample.rows, kind="table"))
