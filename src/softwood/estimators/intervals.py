"""The methods through which a regressor gives standard deviations and quantiles."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from softwood.data.dataset import Dataset, FitData, read_numeric_target, read_weights
from softwood.data.encoding import encode_blocks
from softwood.data.frames import warn_if_misaligned
from softwood.data.outliers import without_wild_targets
from softwood.estimators.base import TreeRegressor
from softwood.uncertainty.fitting import fit_noise_model
from softwood.uncertainty.noise import Forecast, widen
from softwood.uncertainty.standard_errors import prediction_errors, spread_of_unknowns
from softwood.utils.blocks import row_blocks

# The scale of the noise has about this many terms.
_CELLS_PER_ROW = 32
_MAX_CALIBRATED_ROWS = 20_000


class IntervalRegressor(TreeRegressor):
    """A regressor that models its noise. Its `fit` ends with `_fit_intervals`."""

    noise_model_: Bunch
    noise_std_: np.ndarray
    covariance_root_: np.ndarray

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the target, as (n_rows,) or, for several outputs, (n_rows, n_outputs).

        With `return_std`, also return the root mean square distance of a new target from each
        prediction: the row's own noise and the uncertainty of the fit together.
        """
        return self._with_stds(X) if return_std else super().predict(X)

    def predict_quantiles(
        self, X: Any, quantiles: Any = (0.05, 0.5, 0.95), *, sample_weight: Any = None
    ) -> np.ndarray:
        """Predict quantiles of a new target. They never cross, nor leave the target's support.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_rows, n_columns)
        quantiles : float or list of float, default=(0.05, 0.5, 0.95)
            Probabilities strictly between 0 and 1. ``[0.05, 0.95]`` gives a 90 % interval.
        sample_weight : float or array of shape (n_rows,), optional
            Each row's exposure, in the units of the weights in `fit`: a rate over more of it varies
            less. Without it, the quantiles are for a row drawn in proportion to its weight.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles) or (n_rows, n_outputs, n_quantiles)
            Without the last axis if `quantiles` is one number.
        """
        return self._quantiles(X, quantiles, sample_weight)

    def _with_stds(self, X: Any, offset: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        forecasts = self._forecasts(X, offset=offset)
        blocks = [[(one.prediction, one.std) for one in block] for block in forecasts]
        predictions, stds = np.concatenate(blocks, axis=2).transpose(1, 2, 0)
        return self._shaped(predictions), self._shaped(stds)

    def _quantiles(
        self, X: Any, quantiles: Any, sample_weight: Any, offset: np.ndarray | None = None
    ) -> np.ndarray:
        probabilities = _read_probabilities(quantiles)
        blocks = [
            np.stack([one.quantiles(probabilities.ravel()) for one in block], axis=1)
            for block in self._forecasts(X, probabilities.size, sample_weight, offset)
        ]
        found = self._shaped(np.concatenate(blocks))
        return found if probabilities.ndim else found[..., 0]

    def _read_weights(self, sample_weight: Any, y: Any, n_rows: int) -> np.ndarray:
        weight = read_weights(sample_weight, n_rows)
        return without_wild_targets(read_numeric_target(y, n_rows).reshape(n_rows, -1), weight)

    def _fit_intervals(
        self,
        data: FitData,
        out_of_bag: np.ndarray | None = None,
        sample_weight: Any = None,
        leverage: np.ndarray | None = None,
    ) -> None:
        """Model the noise around `tree_`, through `covariance_root_` or what is passed.

        `sample_weight` is what the user passed to `fit`, whose units `train` may have lost.
        """
        train, exposure = data.train, None
        if sample_weight is not None and np.ptp(train.weight) > 0:
            exposure = np.asarray(sample_weight, dtype=np.float64)[data.kept]
        root = vars(self).get("covariance_root_")
        self.noise_model_, self.noise_std_ = fit_noise_model(
            self.tree_,
            train,
            partial(self._training_outputs, train),
            exposure,
            root,
            out_of_bag,
            leverage,
        )

    def _forecasts(
        self,
        X: Any,
        n_quantiles: int = 1,
        sample_weight: Any = None,
        offset: np.ndarray | None = None,
    ) -> Iterator[list[Forecast]]:
        """For each block of rows, one forecast per output."""
        tree, table = self._fitted_tree(), self._checked_table(X)
        noises = self._noises(sample_weight)
        exposures = None if sample_weight is None else _read_exposure(sample_weight, table)
        columns = self.columns_
        read = np.union1d(tree.column[tree.splits], np.concatenate([one.columns for one in noises]))
        read = read[read < len(columns)]  # the exposure is not in the table
        first = 0
        for encoded in encode_blocks(columns, table, read):
            for rows in row_blocks(len(encoded), len(columns) + _CELLS_PER_ROW + n_quantiles):
                values = np.zeros((len(encoded[rows]), len(columns)), order="F")
                values[:, read] = encoded[rows]
                taken, first = slice(first, first + len(values)), first + len(values)
                details = (None if one is None else one[taken] for one in (exposures, offset))
                yield self._forecast(noises, values, *details)

    def _forecast(
        self,
        noises: list[Bunch],
        values: np.ndarray,
        exposure: np.ndarray | None,
        offset: np.ndarray | None,
    ) -> list[Forecast]:
        tree, columns = self.tree_, self.columns_
        output = self._encoded_outputs(tree, values)
        prediction = tree.link.inverse(output)
        errors = spread_of_unknowns(tree, columns, self.noise_model_.tested, values, prediction)
        if "covariance_root_" in vars(self):
            errors = np.hypot(
                errors, prediction_errors(tree, self.covariance_root_, values, output)
            )
        if offset is not None:
            prediction, errors = (
                tree.link.inverse(output + offset),
                errors * tree.link.slope(offset),
            )
        return [
            Forecast(noise, columns, values, prediction[:, k], errors[:, k], exposure)
            for k, noise in enumerate(noises)
        ]

    def _calibrate(self, held_out: Dataset) -> None:
        """Widen the noise until the 90 % interval covers that share of some other rows."""
        model = self.noise_model_
        held_out = held_out.take(slice(None, None, 1 + len(held_out) // _MAX_CALIBRATED_ROWS))
        for output, target in enumerate(held_out.target.T):
            # These rows may also show that the target goes beyond what training did.
            for noise in model.outputs[output], *model.by_exposure[output : output + 1]:
                is_beyond = [target.min() < noise.support[0], target.max() > noise.support[1]]
                noise.support = np.where(is_beyond, [-np.inf, np.inf], noise.support)
        forecasts = self._forecast(model.outputs, held_out.values, None, held_out.offset)
        for output, (forecast, target) in enumerate(zip(forecasts, held_out.target.T, strict=True)):
            factor = forecast.widening(target, held_out.weight)
            self.noise_std_[output] *= factor
            for noise in model.outputs[output], *model.by_exposure[output : output + 1]:
                widen(noise, factor)

    def _noises(self, sample_weight: Any) -> list[Bunch]:
        if "noise_model_" not in vars(self):
            raise ValueError(
                f"This {type(self).__name__} comes from a model file that holds no intervals. "
                "Fit it again to get them."
            )
        if sample_weight is None:
            return self.noise_model_.outputs
        if not self.noise_model_.by_exposure:
            raise ValueError(
                "`sample_weight` gives each row's exposure, but this model was not fitted with "
                "weights that differ, and cannot know how the noise depends on them."
            )
        return self.noise_model_.by_exposure


def _read_exposure(sample_weight: Any, table: Any) -> np.ndarray:
    warn_if_misaligned(table, sample_weight, "sample_weight")
    is_zero = read_weights(sample_weight, table.shape[0]) == 0
    if is_zero.any():
        raise ValueError(f"sample_weight is zero in row {is_zero.argmax()}, which has no rate.")
    return np.broadcast_to(np.asarray(sample_weight, dtype=np.float64), is_zero.shape)


def _read_probabilities(quantiles: Any) -> np.ndarray:
    probabilities = np.asarray(quantiles)
    is_numeric = (
        probabilities.dtype.kind in "fiu" and probabilities.ndim <= 1 and probabilities.size > 0
    )
    if not is_numeric or not ((probabilities > 0) & (probabilities < 1)).all():
        raise ValueError(
            "`quantiles` must be a number or a list of numbers strictly between 0 and 1, such as "
            f"[0.05, 0.95]; got {quantiles!r}."
        )
    return probabilities.astype(np.float64)
