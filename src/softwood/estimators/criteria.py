"""From the `criterion` of a fuzzy tree or forest to its loss."""

from functools import partial
from numbers import Real

import numpy as np

from softwood.core.losses import (
    AbsoluteError,
    ClassSquaredError,
    Loss,
    Pinball,
    SquaredError,
    Tweedie,
    log_loss_of,
)
from softwood.data.constraints import check_target_domain
from softwood.data.dataset import FitData
from softwood.fuzzy.sample import LossFactory
from softwood.utils.parameters import check_choice

REGRESSION_CRITERIA = ("squared_error", "poisson", "gamma", "tweedie", "absolute_error", "quantile")

REGRESSION_PARAMETERS = """criterion : str, default="squared_error"
        The loss. "squared_error", "poisson" (counts), "gamma" (positive amounts) and "tweedie"
        (amounts with zeros) predict the mean, the last three through a log link. "absolute_error"
        predicts the median, and "quantile" any quantile.
    power : float, default=1.5
        With "tweedie", the power of the mean to which the variance is in proportion, from 1 to 3.
    quantile : float, default=0.5
        With "quantile", its level, between 0 and 1."""


def regression_loss(criterion: str, power: float, quantile: float, data: FitData) -> LossFactory:
    """Check the parameters, and that the targets are in the loss's domain."""
    check_choice("criterion", criterion, REGRESSION_CRITERIA)
    if not isinstance(power, Real) or not 1 <= power <= 3:
        raise ValueError(f"`power` must be a number from 1 to 3; got {power!r}.")
    if not isinstance(quantile, Real) or not 0 < quantile < 1:
        raise ValueError(f"`quantile` must be a number between 0 and 1; got {quantile!r}.")
    if criterion == "squared_error":
        return SquaredError.of
    if criterion == "absolute_error":
        return partial(AbsoluteError.of, level=0.5)
    if criterion == "quantile":
        return partial(Pinball.of, level=float(quantile))
    power = {"poisson": 1.0, "gamma": 2.0}.get(criterion, float(power))
    check_target_domain(data.train.target, criterion, strict=power >= 2, kept=data.kept)
    if data.validation is not None:
        check_target_domain(data.validation.target, criterion, strict=power >= 2, name="y_val")
    return partial(Tweedie.of, power=power)


def classification_loss(criterion: str, n_classes: int) -> LossFactory:
    check_choice("criterion", criterion, ("log_loss", "squared_error"))

    def make_loss(target: np.ndarray, weight: np.ndarray) -> Loss:
        if criterion == "log_loss":
            return log_loss_of(n_classes, weight.sum())
        return ClassSquaredError.of_classes(np.bincount(target, weight, n_classes) / weight.sum())

    return make_loss
