"""The nested trees that pruning passes through, with the leaves refitted at each.

In terms of the tests' increments, removing a *twig*, a test with two leaves, sets one coefficient d
to zero. With S the coefficients' covariance, that raises the objective by ``d**2 / S[t, t]``, and a
rank-one downdate refits the rest (Hassibi and Stork, 1993, "Optimal brain surgeon"). This is exact
for squared error; other losses are solved afresh once the quadratic model has been trusted far
enough. Bounds and leaf gaps are left to the refit of the chosen tree.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from softwood.fuzzy.criterion import first_use_costs, noise_around, prices
from softwood.fuzzy.optimiser.state import State
from softwood.fuzzy.working.tree import WorkingTree

# The quadratic model is trusted until the deviance has risen by this share.
_TRUSTED_RISE = 0.15
# A variance that downdates have cut to this share has lost too many digits.
_MOST_CANCELLATION = 1e-4
# Bounds the condition number, so that downdates keep the covariance positive, and so that no test
# is made up for by huge leaves that nearly cancel.
_JITTER = 20 * float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Subtree:
    """The tests that are left, with (n_outputs, n_leaves) coefficients of the contrasts."""

    kept: np.ndarray
    coefficients: np.ndarray
    deviance: float


class Pruner:
    """Removes a tree's twigs one by one, the one that pays least for its cost first.

    Attributes
    ----------
    basis : (n_leaves, n_rows) float
        The output's derivative in each increment, then in each root's value.
    noise : (n_tests,) float
        The dispersion around each test, over the mean.
    costs, usual_costs : (n_tests,) float
        The second are at no more than the mean noise. Lifting reads those, since a test that is
        dear for a few wild rows is no reason to give up what others below it explain.
    """

    def __init__(self, state: State, refits: bool = True) -> None:
        self.state, self.refits = state, refits
        rows, tests, objective = state.rows, state.tree.tests, state.objective
        self.to_leaves = np.linalg.inv(objective.contrasts)
        self.basis = self.to_leaves.T.astype(rows.output.dtype) @ rows.at_leaves
        narrowness = np.zeros(len(tests))
        narrowness[rows.ramps] = objective.narrowness(rows)
        nodes = np.arange(len(tests))
        around = noise_around(rows, state.noise, objective, self.basis[nodes])
        found = prices(rows, state.noise, objective, tests, nodes, around, narrowness)
        self.noise, self.costs = found.noise, np.maximum(found.costs, found.least_gains)
        self.usual_costs = found.costs / np.maximum(found.noise, 1)
        self.first_use = first_use_costs(state.sample, state.settings)
        self.first_use *= np.median(self.noise) if len(tests) else 1

    def subtrees(self) -> Iterator[Subtree]:
        """The whole tree, then each smaller one down to a single leaf."""
        tree, objective = self.state.tree, self.state.objective
        n_tests, (left, right) = len(tree.tests), tree.topology.pairs.T
        is_test = np.arange(n_tests + tree.topology.n_leaves) < n_tests
        kept = is_test[:n_tests]
        uses = np.bincount(tree.tests.feature, minlength=len(self.first_use))
        coefficients = (objective.contrasts @ tree.values).T
        while True:
            coefficients, covariance = self._solved(coefficients, kept)
            subtree = Subtree(kept.copy(), coefficients, self._deviance(coefficients))
            trust = _TRUSTED_RISE * subtree.deviance / objective.dispersion
            least_variances = _MOST_CANCELLATION * _diagonals(covariance)
            while True:
                yield subtree
                twigs = np.flatnonzero(kept & ~is_test[left] & ~is_test[right])
                if not len(twigs):
                    return
                variances = np.maximum(covariance[:, twigs, twigs], 1e-300)
                rises = (np.square(coefficients[:, twigs]) / variances).sum(axis=0)
                is_last_use = uses[tree.tests.feature[twigs]] == 1
                saved = self.costs[twigs] + is_last_use * self.first_use[np.count_nonzero(uses) - 1]
                worst = np.argmin(rises - saved)
                test = twigs[worst]
                column = covariance[:, test] / variances[:, worst, None]
                coefficients = coefficients - column * coefficients[:, test, None]
                covariance = covariance - column[:, :, None] * covariance[:, None, test]
                coefficients[:, test] = covariance[:, test] = covariance[:, :, test] = 0
                kept[test] = False
                uses[tree.tests.feature[test]] -= 1
                trust -= rises[worst]
                has_cancelled = (_diagonals(covariance) < least_variances)[:, :n_tests][
                    :, kept
                ].any()
                if has_cancelled or (trust < 0 and not self.state.sample.loss.is_quadratic):
                    break
                subtree = Subtree(kept.copy(), coefficients, self._deviance(coefficients))

    def criterion(self, subtree: Subtree) -> float:
        objective, kept = self.state.objective, subtree.kept
        squares = np.square(subtree.coefficients).sum(axis=0)
        # The levels' prior is part of what their shares cost.
        penalty = squares[: len(kept)] @ objective.test_ridges
        return float(subtree.deviance / objective.dispersion + penalty + self.cost(subtree))

    def cost(self, subtree: Subtree) -> float:
        n_used = len(set(self.state.tree.tests.feature[subtree.kept].tolist()))
        return float(self.costs @ subtree.kept + self.first_use[:n_used].sum())

    def leaves(self, subtree: Subtree) -> np.ndarray:
        """The value of each leaf of the whole tree; those below a removed test are equal."""
        return self.to_leaves @ subtree.coefficients.T

    def tree(self, subtree: Subtree) -> WorkingTree:
        tree = self.state.tree
        removed = np.flatnonzero(~subtree.kept).tolist()
        heirs = {test: tree.topology.children[test][0] for test in removed}
        return tree.with_values(self.leaves(subtree)).contracted(heirs)

    def output(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients.astype(self.basis.dtype) @ self.basis

    def _deviance(self, coefficients: np.ndarray) -> float:
        sample = self.state.sample
        output = self.output(coefficients)
        return sample.loss.deviance(output, sample.target, sample.weight)

    def _objective(self, coefficients: np.ndarray) -> float:
        objective = self.state.objective
        penalty = (np.square(coefficients) @ objective.contrast_precision).sum()
        return self._deviance(coefficients) / objective.dispersion + penalty

    def _solved(self, coefficients: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A Newton step on the kept tests and the roots, and the covariance that it used."""
        sample, objective, size = self.state.sample, self.state.objective, len(self.basis)
        live = np.append(np.flatnonzero(kept), np.arange(len(kept), size))
        basis, precision = self.basis[live], objective.contrast_precision
        output = self.output(coefficients)
        gradients, hessians = sample.loss.derivatives(output, sample.target, sample.weight)
        weighted = (basis * root for root in np.sqrt(hessians / objective.dispersion))
        hessian = np.array([rows @ rows.T for rows in weighted], dtype=np.float64)
        _diagonals(hessian)[...] += precision[live] + _JITTER * _diagonals(hessian)
        covariance = np.zeros((len(hessian), size, size))
        if not self.refits:
            covariance[:, live, live] = 1 / _diagonals(hessian)
            return coefficients, covariance
        inverse = np.linalg.inv(hessian)
        covariance[:, live[:, None], live] = (inverse + inverse.swapaxes(1, 2)) / 2
        gradient = gradients @ self.basis.T / objective.dispersion + coefficients * precision
        step, value = -(covariance @ gradient[:, :, None])[:, :, 0], self._objective(coefficients)
        for length in (1, 0.3, 0.1):
            if self._objective(coefficients + length * step) <= value:
                return coefficients + length * step, covariance
        return coefficients, covariance


def _diagonals(matrices: np.ndarray) -> np.ndarray:
    return np.einsum("cii->ci", matrices)
