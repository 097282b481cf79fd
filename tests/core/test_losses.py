import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, mean_squared_error

from softwood.core.losses import SquaredError, log_loss_of
from tests.sample_drafts import random_data


@pytest.mark.parametrize("task", ["two classes", "four classes"])
def test_log_loss_is_scikit_learns(task):
    data = random_data(0, task)
    loss = log_loss_of(data)
    target = loss.encode(data.target)
    logits = np.random.default_rng(0).normal(0, 3, target.shape)
    truth = log_loss(data.target, loss.link.probabilities(logits.T), sample_weight=data.weight)
    deviance = loss.deviance(logits, target, data.weight)
    assert loss.in_error_units(deviance / data.weight.sum()) == pytest.approx(truth)


def test_squared_error_is_reported_in_the_targets_units():
    data = random_data(0)
    loss = SquaredError.of(data)
    guess = np.random.default_rng(0).normal(size=data.target.shape)
    deviance = loss.deviance(loss.encode(guess), loss.encode(data.target), data.weight)
    truth = mean_squared_error(data.target, guess, sample_weight=data.weight)
    assert loss.in_error_units(deviance / data.weight.sum()) == pytest.approx(truth)
    assert loss.deviance_at(loss.criterion(deviance, 300), 300) == pytest.approx(deviance)


@pytest.mark.parametrize("task", ["two classes", "four classes"])
def test_the_output_for_a_mean_predicts_that_mean(task):
    data = random_data(0, task)
    loss, shares = log_loss_of(data), np.bincount(data.target[:20]) / 20
    output = loss.output_for(loss.encode(data.target[:20]).mean(axis=1))
    assert_allclose(loss.link.probabilities(output[None])[0], shares)
