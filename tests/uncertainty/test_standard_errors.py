from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softwood.propagation.prediction import outputs
from softwood.uncertainty.standard_errors import output_jacobian, standard_errors
from tests.sample_trees import Split, build_tree

TREE = build_tree(
    Split(0, Split(1, [1, 0], [4, -2], 0.5, 0.6), [-3, 5], 0.4, 0.5),
    Split(1, [0, 1], [2, 3], 0.7, 0.2),
)
VALUES = np.random.default_rng(0).random((50, 2))


def moved(parameters, output):
    value, position, width = TREE.value.copy(), TREE.position.copy(), TREE.width.copy()
    leaves, shift, stretch = np.split(parameters, [5, 8])
    value[TREE.leaves, output] += leaves
    position[TREE.splits] -= shift * width[TREE.splits]
    width[TREE.splits] /= 1 + stretch
    return outputs(replace(TREE, value=value, position=position, width=width), VALUES)[:, output]


@pytest.mark.parametrize("output", [0, 1])
def test_the_jacobian_matches_finite_differences(output):
    slopes = [(moved(step, output) - moved(-step, output)) / 2e-7 for step in 1e-7 * np.eye(11)]
    assert_allclose(output_jacobian(TREE, VALUES)[output], slopes, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-300, 1, 1e300])
@pytest.mark.parametrize("n_parameters", [5, 11])
def test_standard_errors_follow_the_covariance_in_any_unit(unit, n_parameters):
    root = np.random.default_rng(1).normal(size=(2, n_parameters, n_parameters))
    jacobian = output_jacobian(TREE, VALUES)[:, :n_parameters]
    variances = np.einsum("kpr,ktp,ktq,kqr->rk", jacobian, root, root, jacobian)
    root[:, :, :5] *= unit
    found = standard_errors(replace(TREE, value=TREE.value * unit), root, VALUES)
    assert_allclose(found / unit, np.sqrt(variances))
