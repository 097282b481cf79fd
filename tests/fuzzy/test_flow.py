from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softwood.fuzzy.flow import Flow, Stream
from softwood.fuzzy.freezing import freeze
from softwood.fuzzy.sample import prepare
from softwood.fuzzy.solver import stepped
from softwood.propagation import prediction
from tests.sample_drafts import TASKS, for_seeds, random_data, random_fit


def central_differences(flow, prior, measure, size=1e-6):
    """The derivative of a measure of the flow in every leaf value and every ramp parameter."""
    draft, loss = flow.draft, replace(flow.sample.loss, lower=-np.inf, upper=np.inf)
    n_values = draft.values.size

    def at(step):
        leaves = step[:n_values].reshape(draft.values.T.shape)
        moved = stepped(draft, leaves, step[n_values:], loss, prior.right_share)
        return measure(Flow(moved, flow.sample))

    steps = size * np.eye(n_values + 2 * draft.shape.n_tests)
    return np.array([(at(step) - at(-step)) / (2 * size) for step in steps])


@pytest.mark.parametrize("sums", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_the_objectives_gradient_matches_finite_differences(task, sums):
    flow, prior = random_fit(1, task, sums=sums)
    system = prior.posterior(flow.draft, flow.equations)
    gradient = np.append(system.leaf_gradient, system.ramp_gradient)
    assert_allclose(-2 * gradient, central_differences(flow, prior, prior.objective), atol=1e-4)


def test_the_gram_matrix_is_that_of_the_numerical_jacobian():
    flow, prior = random_fit(2)
    jacobian = central_differences(flow, prior, lambda moved: moved.output[0])
    found = flow.equations
    gram = np.block(
        [[found.leaf_gram[0], found.cross_gram[0]], [found.cross_gram[0].T, found.ramp_gram]]
    )
    assert_allclose(gram, (jacobian * flow.sample.weight) @ jacobian.T, atol=1e-5)


@pytest.mark.parametrize("task", ["one output", "four classes"])
def test_a_stream_of_blocks_sums_to_the_whole(task):
    flow, _ = random_fit(3, task, n_tests=30, n_rows=9000)
    stream = Stream(flow.draft, flow.sample)
    assert len(list(stream.blocks())) > 1
    assert stream.deviance == pytest.approx(flow.deviance, rel=1e-5)
    for ours, whole in zip(stream.equations, flow.equations, strict=True):
        assert_allclose(ours, whole, atol=1e-4 * np.abs(whole).max())


@for_seeds
def test_the_frozen_tree_computes_what_the_draft_does(seed):
    flow, prior = random_fit(seed, "two outputs", sums=True)
    data, loss = random_data(seed, "two outputs"), flow.sample.loss
    _, places = prepare(data, loss)
    frozen = prediction.outputs(freeze(flow, prior, data.columns), data.values)
    assert_allclose(frozen, loss.baseline + loss.in_units(flow.output.T[places]), atol=1e-10)
