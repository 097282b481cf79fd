"""The uncertainty attributes of a regressor from a format 1 file, in today's form."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch

from softwood.uncertainty.noise import gaussian_noise


def upgrade_format_1(state: dict[str, Any]) -> None:
    """Rewrite the checked attributes of a fuzzy regression tree in place.

    Format 1 holds a float32 covariance root whose leaves are in units of the noise, and one
    standard deviation of the noise for all rows.
    """
    n_leaves, noise_std = len(state["tree_"].leaves), state["noise_std_"]
    root = state["covariance_root_"].astype(np.float64)
    root[:, :, :n_leaves] *= noise_std[:, None, None]
    root[noise_std == 0] = 0
    state["covariance_root_"] = root
    state["noise_model_"] = Bunch(
        outputs=[gaussian_noise(std, np.array([-np.inf, np.inf])) for std in noise_std],
        by_exposure=[],
        tested=np.empty(0, dtype=np.intp),
    )
