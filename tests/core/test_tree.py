import numpy as np

from softwood.core.tree import weighted_sum
from softwood.propagation.prediction import outputs
from tests.sample_trees import Split, build_tree


def test_a_weighted_sum_adds_the_outputs_of_its_trees():
    trees = [
        build_tree(Split(0, 1, Split(1, 2, 7, levels={0: 0.25, 2: 1}), 0.5, 1)),
        build_tree(3.0),
        build_tree(Split(1, -1, 4, levels={1: 1, 2: 0}), Split(0, 0, 5, 0.2)),
    ]
    values = np.array([[0.1, 0], [0.6, 1], [0.9, 2], [np.nan, 0]])
    factors = [0.5, 2, -1]
    expected = sum(f * outputs(tree, values) for f, tree in zip(factors, trees, strict=True))
    np.testing.assert_allclose(outputs(weighted_sum(trees, factors), values), expected)
