from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose

from softwood.fuzzy.flow import Flow
from softwood.fuzzy.tidying import narrowed, without_idle_tests
from tests.sample_drafts import for_seeds, random_fit


@for_seeds
def test_narrowing_overhanging_ramps_changes_no_training_output(seed):
    flow, _ = random_fit(seed, "two outputs", sums=True)
    draft = flow.draft
    wide = Flow(replace(draft, start=draft.start - 2, width=draft.width + 4), flow.sample)
    after = Flow(narrowed(wide), flow.sample)
    assert (after.draft.width < wide.draft.width).any()
    assert_allclose(after.output, wide.output, atol=1e-10)
    assert (np.abs(after.draft.values).max(axis=0) <= np.abs(draft.values).max(axis=0)).all()


@for_seeds
def test_a_test_that_sends_every_row_one_way_is_removed(seed):
    flow, _ = random_fit(seed)
    start = np.where(np.arange(6) == seed % 6, (-1) ** (seed // 6) * 50, flow.draft.start)
    flow = Flow(replace(flow.draft, start=start), flow.sample)
    after = Flow(without_idle_tests(flow), flow.sample)
    assert after.draft.shape.n_tests < 6
    assert_allclose(after.output, flow.output, atol=1e-6)
