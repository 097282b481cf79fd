import numpy as np
import pytest
from numpy.testing import assert_allclose

from softwood.fuzzy.flow import Flow
from softwood.fuzzy.refitting import refit_leaves
from softwood.fuzzy.sequence import Pruner
from tests.sample_drafts import for_seeds, random_fit


@pytest.mark.parametrize("sums", [False, True])
@for_seeds
def test_each_downdate_equals_a_fresh_unbounded_solve(sums, seed):
    flow, prior = random_fit(seed, "two outputs", sums=sums)
    pruner, sample = Pruner(flow, prior, refit=True), flow.sample
    stages = list(pruner.stages())
    assert [stage.kept.sum() for stage in stages] == [6, 5, 4, 3, 2, 1, 0]
    for stage in stages:
        live = np.append(stage.kept, np.ones(len(flow.draft.shape.roots), dtype=bool))
        basis = pruner.basis[live]
        weighted = basis * sample.weight / prior.dispersion
        gram = weighted @ basis.T + np.diag(prior.contrast_precision[live])
        fresh = np.linalg.solve(gram, weighted @ sample.target.T).T
        assert_allclose(stage.coefficients[:, live], fresh, atol=1e-6)
        assert not stage.coefficients[:, ~live].any()


@pytest.mark.parametrize("sums", [False, True])
@for_seeds
def test_a_stages_draft_has_the_stages_deviance(sums, seed):
    flow, prior = random_fit(seed, "four classes", sums=sums)
    pruner = Pruner(flow, prior, refit=True)
    for stage in pruner.stages():
        draft = pruner.draft(stage)
        assert draft.shape.n_tests == stage.kept.sum()
        assert Flow(draft, flow.sample).deviance == pytest.approx(stage.deviance)


def test_log_loss_ends_at_the_entropy_of_the_classes():
    flow, prior = random_fit(5, "two classes", n_tests=20)
    *_, last = Pruner(refit_leaves(flow, prior), prior, refit=True).stages()
    weight = flow.sample.weight
    share = np.average(flow.sample.target[0], weights=weight)
    entropy = -share * np.log(share) - (1 - share) * np.log(1 - share)
    assert last.deviance == pytest.approx(2 * weight.sum() * entropy, rel=0.01)
