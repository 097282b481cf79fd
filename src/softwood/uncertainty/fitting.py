"""A regressor's `noise_model_`, from residuals as large as those of rows that it has not seen."""

import numpy as np
from sklearn.utils import Bunch

from softwood.core.tree import Tree
from softwood.data.dataset import Dataset
from softwood.propagation.prediction import outputs
from softwood.uncertainty.noise import fit_noise
from softwood.uncertainty.sampling import distinct_sample
from softwood.uncertainty.standard_errors import prediction_errors, root_mean_square

# A test that was searched for hides more noise than its parameters do: this many rows' worth.
_SEARCH_ALLOWANCE = 0.5
_MOST_LEVERAGE = 0.6


def fit_noise_model(
    tree: Tree,
    train: Dataset,
    covariance_root: np.ndarray | None,
    out_of_bag: np.ndarray | None,
) -> tuple[Bunch, np.ndarray]:
    """Model the noise of each output, given one of two ways to undo the fit's shrinking of it.

    Parameters
    ----------
    covariance_root : array or None
        As `softwood.uncertainty.standard_errors` defines it.
    out_of_bag : (n_rows, n_outputs) array or None
        Each row's output before the link, from members that have not seen it; NaN if all have.

    Returns
    -------
    model : Bunch
        ``outputs``, a list of what `softwood.uncertainty.noise.fit_noise` returns, and ``tested``,
        the columns in which a value that training lacked widens an interval.
    std : (n_outputs,) array
        The root mean square residual.
    """
    sample, rows, n_effective = distinct_sample(train)
    supports = _supports(train.target, sample.target)
    if out_of_bag is not None and (unseen := ~np.isnan(out_of_bag[rows, 0])).any():
        sample, output = sample.take(unseen), out_of_bag[rows[unseen]]
    else:
        output = outputs(tree, sample.values)
    prediction = tree.link.inverse(output)
    residual = sample.target - prediction
    if covariance_root is not None:
        errors = prediction_errors(tree, covariance_root, sample.values, output)
        allowance = _SEARCH_ALLOWANCE * len(tree.tests) / n_effective
        leverage = _leverage(errors, root_mean_square(residual, sample.weight)) + allowance
        residual /= 1 - np.minimum(leverage, _MOST_LEVERAGE)
    by_output = zip(sample.target.T, prediction.T, residual.T, supports, strict=True)
    model = Bunch(
        outputs=[fit_noise(sample, *arrays) for arrays in by_output],
        tested=np.unique(tree.column[tree.tests]),
    )
    return model, root_mean_square(residual, sample.weight)


def _leverage(errors: np.ndarray, noise_std: np.ndarray) -> np.ndarray:
    """The share of each row's own noise that the fit has followed, as (n_rows, n_outputs)."""
    total = np.hypot(errors, noise_std)
    return np.square(errors / np.where(total > 0, total, 1))


def _supports(target: np.ndarray, distinct_target: np.ndarray) -> np.ndarray:
    """The least and the greatest value that each output can take, as (n_outputs, 2)."""
    low, high = _lower_limits(target, distinct_target), -_lower_limits(-target, -distinct_target)
    is_proportion = (low >= 0) & (target.max(axis=0) <= 1)
    return np.column_stack([low, np.where(is_proportion, np.minimum(high, 1), high)])


def _lower_limits(target: np.ndarray, distinct_target: np.ndarray) -> np.ndarray:
    """The least target if different rows share it; else half of it, unless it is negative."""
    least = target.min(axis=0)
    is_shared = np.count_nonzero(distinct_target == least, axis=0) > 1
    return np.where(is_shared, least, np.where(least >= 0, least / 2, -np.inf))
