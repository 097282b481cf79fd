"""A whole fit: start with coarse curves, add what the residuals call for, and refit on all rows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from softwood.additive.monotonic import constrained_step
from softwood.additive.partitions import Axis
from softwood.additive.posterior import Block, DenseBlock, Group, LabelBlock
from softwood.additive.search import Candidate, Residuals, Search, surest_first
from softwood.data.constraints import Interactions
from softwood.fuzzy.criterion import design_effect, gradient_variances, null_dispersion, unbiasing
from softwood.fuzzy.sample import Sample
from softwood.fuzzy.subsampling import Subsampler, is_worth_subsampling
from softwood.utils.blocks import row_blocks

# Groups are chosen, and hessians worked out, on about this many rows.
_SAMPLED_ROWS = 30_000
# The most coefficients, the most cells of all outputs' hessians, and the first round's share.
_MAX_COEFFICIENTS, _MAX_HESSIAN_CELLS, _FIRST_SHARE = 1200, 1 << 21, 0.75
# That round has no more coefficients than observations, or than this. Beyond so many columns, they
# share the variance that a fit starts from.
_MIN_FIRST_SIZE, _FIRST_COLUMNS = 100, 10
_MAX_ROUNDS, _MAX_STEPS, _MAX_HALVINGS = 5, 8, 8
# A round that removes less than this share of the deviance is the last.
_ROUND_GAIN = 0.05
# Steps end at one that changes the deviance by less than this share: in a round, and at either end.
_ROUGHLY, _CLOSELY = 0.1, 0.025
# A group with fewer degrees of freedom is dropped, and needs this p-value to be taken again.
_IDLE_DF, _SECOND_CHANCE = 0.1, 0.003

# In the noise, each degree of freedom counts this many times, which guards against rough fits.
_DF_WEIGHT = 1.4
# As shares of the target's variance: the noise that a fit starts from, and what counts as rounding.
_FIRST_DISPERSION, _MIN_DISPERSION = 0.3, 1e-6
# A Gaussian posterior overshrinks classes that barely overlap. So their dispersion is this power
# of the share of the deviance that is left, down to a least share.
_TEMPERING, _MIN_UNEXPLAINED = 0.3, 0.05
# A row's noise is its squared residual, but for this share that is the mean of all.
_POOLED_NOISE = 0.3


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
    correlations : (n_columns,) float
        Each column's correlation within the user's groups of rows.
    """

    def __init__(
        self, whole: Sample, axes: dict[int, Axis], options: Options, offset: np.ndarray
    ) -> None:
        """`offset` is (n_outputs, n_rows), in the loss's units and with a mean of zero."""
        self.whole, self.axes, self.options, self.offset = whole, axes, options, offset
        self.sample, rows = _subsample(whole, axes)
        self.output = self.sample.null_output + offset[:, rows]
        self.null_dispersion = null_dispersion(self.sample)
        has_fixed = whole.loss.has_fixed_dispersion
        self.dispersion = self.null_dispersion * (1 if has_fixed else _FIRST_DISPERSION)
        # Logits span several units, and a standardised target one.
        self.first_variance = 1.0 if has_fixed else 0.1
        self.dense = DenseBlock(axes, rows, self.sample.best_constant, self.sample.weight)
        self.labels = [
            LabelBlock(axis, rows, self.first_variance, len(self.output))
            for axis in axes.values()
            if not axis.first
        ]
        self.correlations = _group_correlations(whole, axes)
        self.search = Search(
            self.dense,
            whole.weight,
            options.max_pairs,
            options.interactions,
            np.ones(len(self.correlations)),
        )
        self.dropped: set[Group] = set()

    def run(self) -> "Fit":
        max_size = min(_MAX_COEFFICIENTS, np.sqrt(_MAX_HESSIAN_CELLS / len(self.output)))
        self._start(min(_FIRST_SHARE * max_size, max(self.sample.n_observations, _MIN_FIRST_SIZE)))
        self._descend(_CLOSELY)
        for _ in range(_MAX_ROUNDS):
            self._drop_idle_groups()
            residuals = self._residuals()
            if not self._add(
                [*self.search.curves(residuals), *self.search.pairs(residuals)], max_size
            ):
                break
            before = self._deviance(self.output)
            self._descend(_ROUGHLY)
            if self._deviance(self.output) > (1 - _ROUND_GAIN) * before:
                break
        if len(self.sample) < len(self.whole):
            self._widen()
        self._descend(_CLOSELY, is_last=True)
        return self

    @property
    def blocks(self) -> list[Block]:
        return [self.dense, *self.labels]

    @property
    def df(self) -> float:
        """The degrees of freedom of the mean output."""
        return sum(block.df.sum() for block in self.blocks) / len(self.output)

    def leverage(self) -> np.ndarray:
        """About the share of each training row's own noise that the fit has followed."""
        dense, whole, effects = self.dense, self.whole, self.search.design_effects
        df = dense.by_group(dense.df.mean(axis=0)) @ self._least_by_group(effects, effects.max())
        leverage = np.full(len(whole.data), df / whole.n_observations)
        for block in self.labels:
            partition = block.axis.partition
            n_rows = np.maximum(block.axis.weights * whole.n_observations, 1)
            slots = partition.hats(whole.data.values[:, partition.column]).slot
            leverage += (block.df.mean(axis=0) * block.design_effects / n_rows)[slots]
        return leverage

    def _start(self, max_size: float) -> None:
        """Add each column's first bands or, in a wide table, the surest of them."""
        bands = [axis.first for axis in self.axes.values()]
        first = [Candidate(0, 0, Group([band])) for own in bands for band in own]
        self.dense.n_tried |= Counter(one.group.kind for one in first)
        if sum(one.group.size for one in first) >= max_size:
            first = self.search.bands(bands, self._residuals())
        variance = self.first_variance * min(_FIRST_COLUMNS / max(len(bands), 1), 1)
        self._add([one._replace(variance=variance) for one in first], max_size)

    def _add(self, candidates: list[Candidate], max_size: float) -> bool:
        """Add the surest candidates for which there is room."""
        size, taken = len(self.dense.design), []
        for place in surest_first(np.array([one.chance for one in candidates])).tolist():
            one = candidates[place]
            is_wanted = one.group not in self.dropped or one.chance < _SECOND_CHANCE
            if is_wanted and size + one.group.size <= max_size:
                size += one.group.size
                taken.append(one)
        if taken:
            variances = [min(max(one.variance, 1e-8), 1) for one in taken]
            self.dense.add([one.group for one in taken], variances)
        return bool(taken)

    def _drop_idle_groups(self) -> None:
        dense = self.dense
        is_kept = dense.by_group(dense.df.sum(axis=0)) >= _IDLE_DF
        is_kept[0] = True
        if not is_kept.all():
            self.dropped.update(compress(dense.groups, ~is_kept[1:]))
            self.output -= dense.output(dense.coefficients * ~is_kept.repeat(dense.sizes))
            dense.keep(is_kept)

    def _widen(self) -> None:
        """Go on with all rows."""
        self.sample = replace(self.whole, loss=self.sample.loss)
        self.null_dispersion = null_dispersion(self.sample)
        self.dense.all_rows = self.dense.expansions()
        for labels in self.labels:
            labels.slot = labels.axis.hats.slot
        self.output = self.offset.copy()
        for block in self.blocks:
            self.output += block.output(block.coefficients)
        self.dispersion = self._dispersion(*self._derivatives())

    def _descend(self, tolerance: float, is_last: bool = False) -> None:
        """Take steps, each followed by new estimates of the noise and of the variances."""
        # A second step with the same factors is cheap, and makes up for a loss that bends.
        is_repeated = not self.sample.loss.is_quadratic and self.dense.all_rows is None
        for n_steps in range(1, _MAX_STEPS + 1):
            before, df = self._deviance(self.output), self.df
            for block in self.blocks:
                block.factorise(self._derivatives()[1], self.dispersion)
                for _ in range(1 + is_repeated):
                    self._step(block, is_last)
            change = abs(self._deviance(self.output) - before)
            is_done = change <= tolerance * before + self.dispersion / 3
            is_done &= not is_last or df - self.df < _ROUGHLY * df + 0.5
            is_done |= n_steps == _MAX_STEPS
            if not (is_done and is_last):
                self._learn(is_done)
            if is_done:
                break
        if self.options.report:
            self.options.report(self)

    def _step(self, block: Block, is_last: bool) -> None:
        """A Newton step, halved until it pays. The last ones keep the monotonic constraints."""
        coefficients, precision = block.coefficients, block.precision
        gradient = block.sums(self._derivatives()[0]) / self.dispersion + precision * coefficients
        step, is_forced = -block.solve(gradient), False
        if is_last and block is self.dense and self.options.directions.any():
            step, is_forced = constrained_step(self.dense, step, self.options.directions)
        change = block.output(step).astype(self.output.dtype)

        def objective(length: float) -> float:
            penalty = np.vdot(precision, np.square(coefficients + length * step))
            return self._deviance(self.output + length * change) / self.dispersion + penalty

        length, limit = 1.0, np.inf if is_forced else objective(0.0) * (1 + 1e-6)
        while length > 2**-_MAX_HALVINGS and not objective(length) <= limit:
            length /= 2
        block.coefficients = coefficients + length * step
        self.output += length * change

    def _learn(self, with_noise_by_group: bool) -> None:
        sample = self.sample
        if self.dense.all_rows is None:
            loss = sample.loss.adapted(self.output, sample.target, sample.weight)
            self.sample = sample if loss is sample.loss else replace(sample, loss=loss)
        gradients, hessians = self._derivatives()
        self.dispersion = self._dispersion(gradients, hessians)
        for block in self.blocks:
            block.learn_variances(is_shared=sample.loss.has_classes)
        if self.dense.all_rows is None and (with_noise_by_group or sample.groups is not None):
            self._learn_design_effects(gradients, hessians)

    def _learn_design_effects(self, gradients: np.ndarray, hessians: np.ndarray) -> None:
        """A group meets more noise where its functions lie on noisy rows, or on rows that agree."""
        sample, dense = self.sample, self.dense
        variances = gradient_variances(sample, gradients)
        dense.design_effects = np.ones(len(dense.sizes))
        if not sample.loss.has_fixed_dispersion:
            per_row = np.array([variances.sum(axis=0), hessians.sum(axis=0)])
            per_row /= per_row.sum(axis=1, keepdims=True) + 1e-30
            blocks = row_blocks(len(sample), len(dense.design))
            sums = sum(per_row[:, rows] @ np.square(dense.design[:, rows]).T for rows in blocks)
            observed, expected = dense.by_group(np.asarray(sums, dtype=float))
            dense.design_effects = np.maximum(observed / (expected + 1e-30), 1)
        if sample.groups is None:
            return
        of_groups = self._least_by_group(self.correlations, 1)
        df = dense.by_group(dense.df.mean(axis=0)) @ of_groups
        for block in self.labels:
            df += block.df.mean(axis=0).sum() * self.correlations[block.axis.partition.column]
        excess = design_effect(sample, gradients, variances, df) - 1
        self.search.design_effects = 1 + excess * self.correlations
        dense.design_effects *= 1 + excess * of_groups
        for block in self.labels:
            block.design_effects = self.search.design_effects[[block.axis.partition.column]]

    def _least_by_group(self, per_column: np.ndarray, of_intercept: float) -> np.ndarray:
        least = (min(per_column[column] for column in one.columns) for one in self.dense.groups)
        return np.array([of_intercept, *least])

    def _deviance(self, output: np.ndarray) -> float:
        return self.sample.loss.deviance(output, self.sample.target, self.sample.weight)

    def _derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        return self.sample.loss.derivatives(self.output, self.sample.target, self.sample.weight)

    def _dispersion(self, gradients: np.ndarray, hessians: np.ndarray) -> float:
        sample = self.sample
        if sample.loss.has_fixed_dispersion:
            unexplained = self._deviance(self.output) / (sample.null_deviance + 1e-30)
            return self.null_dispersion * min(max(unexplained, _MIN_UNEXPLAINED), 1) ** _TEMPERING
        # The outputs' precisions make these equal, but for an output that has no noise at all.
        by_output = gradient_variances(sample, gradients).sum(axis=1) / hessians.sum(axis=1)
        observed = float(by_output.max())
        observed *= unbiasing(sample.n_observations, _DF_WEIGHT * float(self.df))
        return max(observed, _MIN_DISPERSION * self.null_dispersion)

    def _residuals(self) -> Residuals:
        sample, dispersion = self.sample, self.dispersion
        gradients, hessians = self._derivatives()
        hessians = hessians.mean(axis=0) / dispersion
        if sample.loss.has_fixed_dispersion:
            variances = hessians * (sample.weight / sample.counts / dispersion)
        else:
            by_output = gradient_variances(sample, gradients) / dispersion**2
            observed = by_output[by_output.sum(axis=1).argmax()]
            pooled = hessians * (observed.sum() / hessians.sum())
            variances = _POOLED_NOISE * pooled + (1 - _POOLED_NOISE) * observed
        return Residuals(gradients / dispersion, hessians, variances / sample.loss.coupling)


def _group_correlations(whole: Sample, axes: dict[int, Axis]) -> np.ndarray:
    correlations = np.zeros(len(whole.data.columns))
    for column, axis in axes.items() if whole.groups is not None else ():
        codes = np.arange(len(axis.partition), dtype=float)
        # A category has no order, so its labels take random numbers.
        codes = codes if len(axis.partition.knots) else np.random.default_rng(0).permutation(codes)
        correlations[column] = whole.group_correlation(axis.hats.of(codes))
    return correlations


def _subsample(whole: Sample, axes: dict[int, Axis]) -> tuple[Sample, np.ndarray | slice]:
    """Rows are drawn the more surely, the larger their gradients and the rarer their slots."""
    if not is_worth_subsampling(whole, _SAMPLED_ROWS):
        return whole, slice(None)
    gradients, _ = whole.loss.derivatives(whole.null_output, whole.target, whole.weight)
    rarity = np.ones(len(whole), np.float32)
    for axis in axes.values():
        of_slots = 1 / np.maximum(axis.weights * len(axis.weights), 1e-12)
        rarity += of_slots.astype(np.float32).take(axis.hats.slot, mode="clip")
    squares = np.square(gradients) / whole.weight
    errors = (1 / (squares.mean(axis=1) + 1e-30)) @ squares
    parts = whole.weight, whole.weight * rarity, errors
    priority = sum(part / (part.mean() + 1e-30) for part in parts) / len(parts)
    sample = Subsampler(whole, np.asarray(priority)).draw(_SAMPLED_ROWS)
    return sample, np.flatnonzero(np.isin(whole.rows, sample.rows, kind="table"))
