"""The nested trees that pruning a fuzzy tree passes through, with the leaves refitted at each.

In terms of the tests' increments, removing a test with two leaves sets one coefficient d to zero.
With S the coefficients' covariance, that raises the objective by ``d**2 / S[t, t]``, and a rank-one
downdate refits the rest. This is exact for squared error; log loss is solved afresh once the
quadratic model has been trusted far enough. Bounds are left to the refit of the chosen tree.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softwood.data.dataset import Dataset
from softwood.fuzzy.criterion import costs_of_tests, crowding, leniency, novelty_costs
from softwood.fuzzy.draft import Draft, contracted
from softwood.fuzzy.flow import Flow
from softwood.fuzzy.prior import Prior
from softwood.utils.blocks import row_blocks

_TRUSTED_SHARE_OF_DEVIANCE = 0.15
# Bounds the covariance's condition number, so that downdates keep it positive.
_LEAST_JITTER = 1e-9
# A variance that downdates have cut to this share has lost too many digits.
_MOST_CANCELLATION = 1e-4


@dataclass(frozen=True)
class Stage:
    """The tests that are left, and (n_outputs, n_leaves) coefficients of `Prior.contrasts`."""

    kept: np.ndarray
    coefficients: np.ndarray
    deviance: float


class Pruner:
    """Removes a flow's tests one by one, the one that pays least for its cost first."""

    def __init__(self, flow: Flow, prior: Prior, refit: bool) -> None:
        self.flow, self.prior, self.refit = flow, prior, refit
        self.to_leaves = np.linalg.inv(prior.contrasts)
        self.basis = self.to_leaves.T.astype(flow.output.dtype) @ flow.at_leaves
        draft, settings = flow.draft, prior.settings
        factor = leniency(flow, settings)
        self.costs = factor * costs_of_tests(settings, flow.sample, draft.feature, draft.freedom)
        self.novelty = factor * novelty_costs(settings, flow.sample)
        self.width_penalties = prior.width_penalties(draft.width)

    def stages(self) -> Iterator[Stage]:
        draft, loss = self.flow.draft, self.flow.sample.loss
        n_tests, (left, right) = draft.shape.n_tests, draft.shape.pairs.T
        is_test = np.arange(n_tests + draft.shape.n_leaves) < n_tests
        kept, uses = is_test[:n_tests], np.bincount(draft.feature, minlength=len(self.novelty))
        coefficients, covariance = self._solved((self.prior.contrasts @ draft.values).T, kept)
        yield (stage := Stage(kept.copy(), coefficients, self._deviance(coefficients)))
        trusted = _TRUSTED_SHARE_OF_DEVIANCE * stage.deviance
        least = _MOST_CANCELLATION * np.einsum("cii->ci", covariance)
        for _ in range(n_tests):
            twigs = np.flatnonzero(kept & ~is_test[left] & ~is_test[right])
            variances = np.maximum(covariance[:, twigs, twigs], 1e-300)
            losses = (np.square(coefficients[:, twigs]) / variances).sum(axis=0)
            last_use = (uses[draft.feature[twigs]] == 1) * self.novelty[np.count_nonzero(uses) - 1]
            worst = np.argmin(losses - self.costs[twigs] - last_use)
            test, trusted = twigs[worst], trusted - losses[worst]
            column = covariance[:, test] / variances[:, worst, None]
            coefficients = coefficients - column * coefficients[:, test, None]
            covariance = covariance - column[:, :, None] * covariance[:, None, test]
            coefficients[:, test] = covariance[:, test] = covariance[:, :, test] = 0
            kept[test] = False
            uses[draft.feature[test]] -= 1
            has_cancelled = (np.einsum("cii->ci", covariance) < least)[:, :n_tests][:, kept].any()
            if is_stale := has_cancelled or (trusted < 0 and not loss.is_quadratic):
                coefficients, covariance = self._solved(coefficients, kept)
                least = _MOST_CANCELLATION * np.einsum("cii->ci", covariance)
            yield (stage := Stage(kept.copy(), coefficients, self._deviance(coefficients)))
            trusted = _TRUSTED_SHARE_OF_DEVIANCE * stage.deviance if is_stale else trusted

    def leaves(self, stage: Stage) -> np.ndarray:
        """The value of each leaf of the unpruned draft; those below a removed test are equal."""
        return self.to_leaves @ stage.coefficients.T

    def draft(self, stage: Stage) -> Draft:
        draft, loss = self.flow.draft, self.flow.sample.loss
        heirs = {
            test: draft.shape.children[test][0] for test in np.flatnonzero(~stage.kept).tolist()
        }
        return contracted(draft.with_values(self.leaves(stage).clip(loss.lower, loss.upper)), heirs)

    def criteria(self, stages: list[Stage]) -> np.ndarray:
        """The `criterion` of each stage."""
        sample, settings, feature = self.flow.sample, self.prior.settings, self.flow.draft.feature
        kept = np.array([stage.kept for stage in stages])
        n_used = [len(set(feature[row].tolist())) for row in kept]
        cost = kept @ self.costs + np.append(0, self.novelty.cumsum())[n_used]
        cost *= [crowding(sample, count) for count in kept.sum(axis=1)]
        squares = np.square([stage.coefficients for stage in stages]).sum(axis=1)
        penalty = squares @ self.prior.contrast_precision + kept @ self.width_penalties
        fits = [sample.loss.criterion(stage.deviance, sample.total_weight) for stage in stages]
        return fits + settings.prior_weight * penalty + cost

    def _deviance(self, coefficients: np.ndarray) -> float:
        sample = self.flow.sample
        return sample.loss.deviance(
            sample.output(coefficients, self.basis), sample.target, sample.weight
        )

    def _objective(self, coefficients: np.ndarray) -> float:
        penalty = (np.square(coefficients) @ self.prior.contrast_precision).sum()
        return self._deviance(coefficients) / self.prior.dispersion + penalty

    def _solved(self, coefficients: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A Newton step on the kept tests and the roots, and the covariance that it used."""
        sample, prior, size = self.flow.sample, self.prior, len(self.basis)
        live = np.append(np.flatnonzero(kept), np.arange(len(kept), size))
        basis, precision = self.basis[live], prior.contrast_precision[live]
        output = sample.output(coefficients, self.basis)
        residual, curvature = sample.loss.derivatives(output, sample.target, sample.weight)
        weighted = (basis * root for root in np.sqrt(curvature / prior.dispersion))
        grams = np.array([rows @ rows.T for rows in weighted], dtype=np.float64)
        diagonals = np.einsum("cii->ci", grams)
        diagonals += precision + max(20 * np.finfo(basis.dtype).eps, _LEAST_JITTER) * diagonals
        covariance = np.zeros((len(grams), size, size))
        if not self.refit:
            covariance[:, live, live] = 1 / diagonals
            return coefficients, covariance
        inverse = np.linalg.inv(grams)
        covariance[:, live[:, None], live] = (inverse + inverse.swapaxes(1, 2)) / 2
        gradient = (
            residual @ self.basis.T / prior.dispersion - coefficients * prior.contrast_precision
        )
        step, objective = (
            (covariance @ gradient[:, :, None])[:, :, 0],
            self._objective(coefficients),
        )
        for length in (1, 0.3, 0.1):
            if self._objective(coefficients + length * step) <= objective:
                return coefficients + length * step, covariance
        return coefficients, covariance


class FuzzySequence:
    """All of a pruner's stages, smallest first, as a `PruningSequence` of mean deviances."""

    def __init__(self, pruner: Pruner, memberships: Callable[[np.ndarray], np.ndarray]) -> None:
        """`memberships` takes encoded rows to their memberships in the unpruned leaves."""
        self.pruner, self.memberships = pruner, memberships
        self.stages = list(pruner.stages())[::-1]
        self.sample = pruner.flow.sample

    @cached_property
    def n_leaves(self) -> np.ndarray:
        """A tree of a sum has no leaves once it has no tests."""
        shape = self.pruner.flow.draft.shape
        kept = np.array([stage.kept for stage in self.stages])
        roots = [root for root in shape.roots if root < shape.n_tests]
        return np.maximum(kept.sum(axis=1) + kept[:, roots].sum(axis=1), 1)

    def training_errors(self) -> np.ndarray:
        return np.array([stage.deviance for stage in self.stages]) / self.sample.total_weight

    def criteria(self) -> np.ndarray:
        """The criterion at each size, as the mean deviance that would score the same."""
        n_rows = self.sample.total_weight
        return self.sample.loss.deviance_at(self.pruner.criteria(self.stages), n_rows) / n_rows

    def errors(self, held_out: Dataset) -> np.ndarray:
        loss, weight = self.sample.loss, held_out.loss_weight()
        leaves = [self.pruner.leaves(stage) for stage in self.stages]
        deviances = np.zeros(len(leaves))
        for rows in row_blocks(len(held_out), len(leaves)):
            memberships = self.memberships(held_out.values[rows])
            target = loss.encode(held_out.target[rows])
            deviances += [loss.deviance((memberships @ v).T, target, weight[rows]) for v in leaves]
        return deviances / weight.sum()
