from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from softwood.core.losses import Pinball, SquaredError, Tweedie, log_loss_of

generator = np.random.default_rng(0)
WEIGHT = generator.uniform(0.5, 2, 60)
AMOUNTS = generator.gamma(2, 30, (60, 1))
COUNTS = generator.poisson(1.5, (60, 1)).astype(float)

REGRESSION = {
    "squared error": (SquaredError.of, AMOUNTS, metrics.mean_squared_error),
    "quantile": (
        partial(Pinball.of, level=0.8),
        AMOUNTS,
        partial(metrics.mean_pinball_loss, alpha=0.8),
    ),
} | {
    f"power {power}": (
        partial(Tweedie.of, power=power),
        COUNTS if power < 2 else AMOUNTS,
        partial(metrics.mean_tweedie_deviance, power=power),
    )
    for power in (1, 1.4, 2, 2.5)
}


def case(name):
    """A loss, a target in its units, and random outputs."""
    if isinstance(name, int):
        loss, y = log_loss_of(name, 60), np.arange(60) % name
    else:
        make_loss, y, _ = REGRESSION[name]
        loss = make_loss(y, WEIGHT)
    return loss, y, np.random.default_rng(1).normal(0, 0.5, (len(loss.lower), 60))


@pytest.mark.parametrize("name", REGRESSION)
def test_the_error_is_scikit_learns(name):
    loss, y, output = case(name)
    predicted = loss.link.inverse(loss.baseline + loss.scale * output.T)
    error = loss.error(output, loss.encode(y), WEIGHT) * loss.error_unit / WEIGHT.sum()
    assert error == pytest.approx(
        REGRESSION[name][2](y[:, 0], predicted[:, 0], sample_weight=WEIGHT)
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_error_of_classes_is_the_log_loss(n_classes):
    loss, y, output = case(n_classes)
    truth = metrics.log_loss(y, loss.link.probabilities(output.T), sample_weight=WEIGHT)
    assert loss.error(output, loss.encode(y), WEIGHT) / WEIGHT.sum() == pytest.approx(truth)


@pytest.mark.parametrize("name", [*REGRESSION, 2, 4])
def test_gradients_match_finite_differences(name):
    loss, y, output = case(name)
    target, change = loss.encode(y), 1e-6 * np.random.default_rng(2).normal(size=output.shape)
    rise = loss.deviance(output + change, target, WEIGHT) - loss.deviance(
        output - change, target, WEIGHT
    )
    gradients, hessians = loss.derivatives(output, target, WEIGHT)
    assert np.vdot(gradients, change) == pytest.approx(rise / 4, rel=1e-5)
    assert (hessians > 0).all()


@pytest.mark.parametrize("make_loss", [SquaredError.of, partial(Tweedie.of, power=1.5)])
def test_adapting_gives_all_outputs_one_dispersion(make_loss):
    y = np.exp(np.random.default_rng(0).normal(size=(60, 2)))
    loss = make_loss(y, WEIGHT)
    target = loss.encode(y)
    output = loss.output_for(target.T).T + np.outer([0.01, 1], np.resize([1, -1], 60))
    gradients, hessians = loss.adapted(output, target, WEIGHT).derivatives(output, target, WEIGHT)
    dispersions = (gradients**2 / WEIGHT).sum(axis=1) / hessians.sum(axis=1)
    assert dispersions[0] == pytest.approx(dispersions[1])


@pytest.mark.parametrize("name", ["squared error", "power 1", "power 1.4", "power 2", 2, 4])
def test_the_best_constant_has_no_gradient(name):
    loss, y, _ = case(name)
    target = loss.encode(y)
    output = loss.best_constant(target, WEIGHT)[:, None].repeat(60, axis=1)
    assert_allclose(loss.derivatives(output, target, WEIGHT)[0].sum(axis=1), 0, atol=1e-9)
