"""Sharp steps between neighbouring values of a column, which no smooth curve can follow."""

import numpy as np

# A step must gain this chi-square beyond what the best of all places does by chance.
_MARGIN = 6.0
_MAX_STEPS = 4
# The noise around a step is measured in this share of the rows on each side.
_REACH = 1 / 16


def best_steps(
    x: np.ndarray,
    known: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
    design_effect: float,
) -> np.ndarray:
    """The value below and the value above each step, and its squared height, as (3, n_steps).

    The rows are in ascending order of `x`. A step is scored by what it gains beyond the
    (n_functions, n_rows) `known` functions and the steps before it, through cumulative sums.
    """
    cuts, root = np.flatnonzero(x[1:] > x[:-1]), np.sqrt(hessians, dtype=float)
    if not len(cuts):
        return np.zeros((3, 0))
    basis = np.vstack([root, known * root])
    eigenvalues, vectors = np.linalg.eigh(basis @ basis.T)
    is_kept = eigenvalues > 1e-9 * eigenvalues[-1]
    basis = new = (vectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T @ basis
    left, information = gradients / root, np.square(root).cumsum()[cuts]
    noise, floor = design_effect * _noise_around(left, cuts), 1e-6 * information[-1]
    found: list[tuple[float, float, float]] = []
    while len(found) < _MAX_STEPS:
        left -= (left @ new.T) @ new
        information -= np.square((new * root).cumsum(axis=1)[:, cuts]).sum(axis=0)
        np.maximum(information, floor, out=information)
        gains = np.square((left * root).cumsum(axis=1)[:, cuts]).sum(axis=0) / information
        best = int((gains / noise).astype(np.float32).argmax())
        if gains[best] / noise[best] < 2 * np.log(len(cuts)) + _MARGIN + 2 * len(left):
            break
        found.append(
            (x[cuts[best]], x[cuts[best] + 1], gains[best] / information[best] / len(left))
        )
        new = np.where(np.arange(len(x)) <= cuts[best], root, 0)[None]
        new -= (new @ basis.T) @ basis
        new /= np.linalg.norm(new)
        basis = np.vstack([basis, new])
    return np.reshape(found, (-1, 3)).T


def _noise_around(residuals: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """From the differences between neighbouring rows, to which a step adds next to nothing."""
    squares = np.square(np.diff(residuals)).mean(axis=0) / 2
    sums, reach = np.append(0, squares.cumsum()), int(len(squares) * _REACH) + 1
    low, high = np.maximum(cuts - reach, 0), np.minimum(cuts + reach, len(squares))
    return np.maximum((sums[high] - sums[low]) / (high - low), squares.mean() + 1e-3)
