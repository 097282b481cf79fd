"""The uncertainty attributes of a regressor from a format 1 file, in today's form."""

from typing import Any

import numpy as np


def upgrade_format_1(state: dict[str, Any]) -> None:
    """Rewrite the checked attributes of a fuzzy regression tree in place.

    Format 1 holds a float32 covariance root whose leaves are in units of the noise.
    """
    n_leaves, noise_std = len(state["tree_"].leaves), state["noise_std_"]
    root = state["covariance_root_"].astype(np.float64)
    root[:, :, :n_leaves] *= noise_std[:, None, None]
    root[noise_std == 0] = 0
    state["covariance_root_"] = root
