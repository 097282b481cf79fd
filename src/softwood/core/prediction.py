"""A tree's outputs, probabilities and memberships, by the propagation that suits it."""

import numpy as np
from scipy import sparse
from scipy.special import log_expit, log_softmax

from softwood.core.propagation import node_memberships, row_blocks, shares_at_tests, soft_outputs
from softwood.core.tree import Link, Tree

MOST_DENSE_LEAVES = 256


def outputs(tree: Tree, values: np.ndarray) -> np.ndarray:
    """The output before the link for each encoded row, as (n_rows, n_outputs)."""
    result = soft_outputs(tree, values)
    if len(tree.roots) == 1:
        # Rounding alone can carry a mean of leaves just past them.
        result.clip(*tree.output_range, out=result)
    return result


def leaf_memberships(tree: Tree, values: np.ndarray) -> np.ndarray | sparse.csr_array:
    """Each row's membership in each of `tree.leaves`; sparse beyond `MOST_DENSE_LEAVES`."""
    blocks = (
        node_memberships(tree, shares_at_tests(tree, values[rows]))[tree.leaves].T
        for rows in row_blocks(len(values), tree.n_nodes)
    )
    if len(tree.leaves) <= MOST_DENSE_LEAVES:
        return np.concatenate(list(blocks))
    return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")


def log_probabilities(link: Link, output: np.ndarray) -> np.ndarray:
    """The log of each class's probability, from (n_rows, n_outputs) outputs."""
    if link == "logistic":
        return log_expit(output * [-1, 1])
    if link == "softmax":
        return log_softmax(output, axis=1)
    with np.errstate(divide="ignore"):
        return np.log(probabilities(link, output))


def probabilities(link: Link, output: np.ndarray) -> np.ndarray:
    """Each class's probability, from (n_rows, n_outputs) outputs."""
    if link == "identity":
        # A sum of trees can leave the simplex.
        positive = np.maximum(output, 0)
    else:
        logits = output * [-0.5, 0.5] if link == "logistic" else output
        positive = np.exp(logits - logits.max(axis=1, keepdims=True))
    return positive / positive.sum(axis=1, keepdims=True)
