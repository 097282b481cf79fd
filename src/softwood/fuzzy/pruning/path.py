"""A pruner's subtrees with their errors, on the training rows and on others."""

from functools import cached_property

import numpy as np

from softwood.core.losses import Loss
from softwood.core.tree import Tree
from softwood.data.dataset import Dataset
from softwood.fuzzy.pruning.sequence import Pruner
from softwood.fuzzy.working.freezing import freeze
from softwood.propagation.prediction import leaf_memberships
from softwood.utils.blocks import row_blocks


class FuzzyPath:
    """A `PruningSequence`, smallest tree first. Errors are means of ``scorer.error``."""

    def __init__(self, pruner: Pruner, scorer: Loss) -> None:
        """A fold's tree has units of its own, so all are scored by the loss of the whole data."""
        self.pruner, self.scorer, self.sample = pruner, scorer, pruner.state.sample
        self.subtrees = list(pruner.subtrees())[::-1]

    @cached_property
    def n_leaves(self) -> np.ndarray:
        """A tree of a sum has no leaves once it has no tests."""
        topology = self.pruner.state.tree.topology
        kept = np.array([subtree.kept for subtree in self.subtrees])
        roots = [root for root in topology.roots if root < topology.n_tests]
        return np.maximum(kept.sum(axis=1) + kept[:, roots].sum(axis=1), 1)

    @cached_property
    def training_errors(self) -> np.ndarray:
        sample = self.sample
        outputs = (self.pruner.output(subtree.coefficients) for subtree in self.subtrees)
        errors = [sample.loss.error(output, sample.target, sample.weight) for output in outputs]
        return np.array(errors) / sample.total_weight

    def criteria(self) -> np.ndarray:
        """The criterion at each size, in units in which a single leaf has its training error."""
        criteria = np.array([self.pruner.criterion(subtree) for subtree in self.subtrees])
        return criteria * (self.training_errors[0] / (criteria[0] or 1))

    def errors(self, held_out: Dataset) -> np.ndarray:
        weight = held_out.loss_weight()
        leaves = [self._in_scorer_units(self.pruner.leaves(subtree)) for subtree in self.subtrees]
        errors = np.zeros(len(leaves))
        for rows in row_blocks(len(held_out), len(leaves)):
            memberships = leaf_memberships(self._frozen, held_out.values[rows])
            target = self.scorer.encode(held_out.target[rows])
            errors += [self.scorer.error((memberships @ v).T, target, weight[rows]) for v in leaves]
        return errors / weight.sum()

    @cached_property
    def _frozen(self) -> Tree:
        return freeze(self.pruner.state.rows)

    def _in_scorer_units(self, leaves: np.ndarray) -> np.ndarray:
        loss, scorer = self.sample.loss, self.scorer
        scale = np.where(scorer.scale > 0, scorer.scale, 1)
        in_first_tree = self.pruner.state.tree.topology.below[0]
        shift = np.outer(in_first_tree, (loss.baseline - scorer.baseline) / scale)
        return leaves * (loss.scale / scale) + shift
