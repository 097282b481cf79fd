"""Each link of `softwood.core.links` in SQL: from a tree's outputs to the predictions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from softwood.core.links import IDENTITY, LOG, LOGISTIC, SOFTMAX, Link
from softwood.core.tree import Tree
from softwood.data.labels import Label
from softwood.export.sql.dialects import Dialect
from softwood.export.sql.labels import case


@dataclass(frozen=True)
class Scores:
    """A tree's outputs in SQL.

    `weighted` writes their sum with (n_outputs,) weights. Such a sum is itself a tree, so where
    each use repeats the tree's text, a difference of two outputs costs no more than one.
    """

    tree: Tree
    dialect: Dialect
    weighted: Callable[[np.ndarray], str]

    def outputs(self) -> list[str]:
        return [self.weighted(unit) for unit in np.eye(self.tree.value.shape[1])]

    def class_weights(self) -> np.ndarray:
        """(n_classes, n_outputs): the weights that give each class's score."""
        return _CLASS_WEIGHTS.get(self.tree.link, np.eye(self.tree.value.shape[1]))


def predictions(scores: Scores) -> list[str]:
    """Each target of a regressor."""
    return _PREDICTIONS[scores.tree.link](scores)


def probabilities(scores: Scores) -> list[str]:
    """Each class's probability."""
    return _PROBABILITIES[scores.tree.link](scores)


def best_class(scores: Scores, classes: list[Label]) -> str:
    """The first of the classes with the highest score."""
    labels = [scores.dialect.literal(label) for label in classes]
    weights = scores.class_weights()
    cases = []
    for k, own in enumerate(weights[:-1]):
        wins = [f"({scores.weighted(own - later)}) >= 0" for later in weights[k + 1 :]]
        cases.append((" AND ".join(wins), labels[k]))
    return case(cases, labels[-1])


def _exponentials(scores: Scores) -> list[str]:
    return [scores.dialect.exp(output) for output in scores.outputs()]


def _softmax(scores: Scores) -> list[str]:
    """In a form where an overflow gives the right limit, zero."""
    weights = scores.class_weights()
    results = []
    for k, own in enumerate(weights):
        gaps = np.delete(weights, k, axis=0) - own
        odds = [scores.dialect.exp(scores.weighted(gap)) for gap in gaps]
        results.append(f"1 / ({' + '.join(['1', *odds])})")
    return results


def _normalised(scores: Scores) -> list[str]:
    """One tree of probabilities gives probabilities, but a sum of trees can leave the simplex."""
    tree = scores.tree
    leaves = tree.value[tree.leaves]
    sums_to_one = np.allclose(leaves.sum(axis=1), 1, rtol=0, atol=1e-12)
    if len(tree.roots) == 1 and leaves.min() >= 0 and sums_to_one:
        return scores.outputs()

    def positive_parts() -> list[str]:
        pairs = zip(scores.outputs(), scores.outputs(), strict=True)
        return [f"({output} + abs({again}))" for output, again in pairs]

    return [f"{own} / ({' + '.join(positive_parts())})" for own in positive_parts()]


_PREDICTIONS: dict[Link, Callable[[Scores], list[str]]] = {
    IDENTITY: Scores.outputs,
    LOG: _exponentials,
}
_PROBABILITIES: dict[Link, Callable[[Scores], list[str]]] = {
    IDENTITY: _normalised,
    LOGISTIC: _softmax,
    SOFTMAX: _softmax,
}
# Where the outputs are not one per class.
_CLASS_WEIGHTS: dict[Link, np.ndarray] = {LOGISTIC: np.array([[0.0], [1.0]])}
