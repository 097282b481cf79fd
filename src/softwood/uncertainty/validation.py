"""Checks that a `noise_model_` from a file is one that fitting could have left."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch

from softwood.uncertainty.noise import SCORES
from softwood.uncertainty.scale import N_KNOTS


def check_noise_model(model: Any, n_outputs: int, n_columns: int) -> None:
    """Raise a ValueError unless the model gives finite quantiles that never cross."""
    if not (
        isinstance(model, Bunch)
        and _are_columns(model.get("tested"), n_columns)
        and _are_noises(model.get("outputs"), n_outputs, n_columns)
        and (
            model.get("by_exposure") == []
            or _are_noises(model.get("by_exposure"), n_outputs, n_columns + 1)
        )
    ):
        raise ValueError("`noise_model_` is not valid")


def _are_noises(noises: Any, n_outputs: int, n_columns: int) -> bool:
    if not isinstance(noises, list) or len(noises) != n_outputs:
        return False
    return all(_is_noise(noise, n_columns) for noise in noises)


def _is_noise(noise: Any, n_columns: int) -> bool:
    if not isinstance(noise, Bunch) or not _are_columns(noise.get("columns"), n_columns):
        return False
    n_terms = 1 + len(noise.columns)
    shapes = {
        "knots": (n_terms, N_KNOTS),
        "coefficients": (2, 1 + n_terms * N_KNOTS),
        "side_stds": (2, N_KNOTS),
        "quantiles": (N_KNOTS, len(SCORES)),
    }
    return bool(
        all(_is_array(noise.get(name), "f", shape) for name, shape in shapes.items())
        and all(np.isfinite(noise[name]).all() for name in shapes)
        and (noise.quantiles[:, 1:] >= noise.quantiles[:, :-1]).all()
        and _is_array(noise.get("support"), "f", (2,))
        and noise.support[0] <= noise.support[1]
    )


def _are_columns(indices: Any, n_columns: int) -> bool:
    if not _is_array(indices, "i", (np.size(indices),)):
        return False
    return bool(((indices >= 0) & (indices < n_columns)).all())


def _is_array(array: Any, kind: str, shape: tuple[int, ...]) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind == kind and array.shape == shape
