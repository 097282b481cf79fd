import numpy as np
import pytest
from numpy.testing import assert_allclose

from softwood.fuzzy.passes import BlockedPass
from softwood.fuzzy.solver import descend, gradient_of
from tests.sample_fits import TASKS, for_seeds, random_state


def moved(rows, step):
    """The pass after a step in the leaves and in the shares at the ends of the ramps."""
    tree = rows.tree
    at_start, at_end = step[tree.values.size :].reshape(2, -1)
    width = tree.splits.width / (1 + at_end - at_start)
    values = tree.values + step[: tree.values.size].reshape(-1, len(tree.values)).T
    tree = tree.with_splits(start=tree.splits.start - at_start * width, width=width)
    return rows.moved_to(tree.with_values(values))


@pytest.mark.parametrize("n_trees", [1, 2])
@pytest.mark.parametrize("task", TASKS)
@for_seeds(5)
def test_the_gradient_matches_finite_differences(task, n_trees, seed):
    # With many classes, the ramps' part in the gaps leaves out what moves all logits alike.
    gap_penalty = 0 if task == "four classes" else 0.3
    state = random_state(seed, task, n_trees=n_trees, gap_penalty=gap_penalty)
    objective, n_splits = state.objective, len(state.tree.splits)
    # Off the bounds, where a row lies on the very end of a ramp.
    inward = np.concatenate(
        [np.zeros(state.tree.values.size), [-0.01] * n_splits, [0.01] * n_splits]
    )
    rows = moved(state.rows, inward)
    gradient = gradient_of(objective.system(rows, rows.equations))
    step = 1e-7 * np.random.default_rng(seed).normal(size=len(gradient))
    rise = objective(moved(rows, step)) - objective(moved(rows, -step))
    assert gradient @ step == pytest.approx(rise / 4, rel=1e-3, abs=1e-8)


@pytest.mark.parametrize("task", TASKS)
@for_seeds(4)
def test_descent_lowers_the_objective_within_the_bounds(task, seed):
    state = random_state(seed, task)
    objective = state.objective
    steps = [state.rows, *descend(state.rows, objective, moves_ramps=True)]
    assert len(steps) > 1
    assert (np.diff(list(map(objective, steps))) < 0).all()
    tests = steps[-1].tree.splits
    assert (tests.start >= objective.low).all()
    assert (tests.start + tests.width <= objective.high + 1e-12).all()


@for_seeds(4)
def test_blocks_add_up_to_the_whole(seed):
    rows = random_state(seed, "four classes").rows
    blocked = BlockedPass(rows.tree, rows.sample.take(np.arange(3000) % 150))
    assert blocked.deviance == pytest.approx(20 * rows.deviance)
    assert_allclose(blocked.leaf_equations.leaf_hessian, 20 * rows.leaf_equations.leaf_hessian)


def test_outputs_in_blocks_give_the_same_equations(monkeypatch):
    whole = random_state(0, "four classes")
    expected = whole.objective.system(whole.rows, whole.rows.equations)
    monkeypatch.setattr("softwood.fuzzy.passes._MAX_SLOPES", 1)
    state = random_state(0, "four classes")
    assert len(list(state.rows.slopes())) == 4
    for found, part in zip(
        state.objective.system(state.rows, state.rows.equations), expected, strict=True
    ):
        assert_allclose(found, part)
