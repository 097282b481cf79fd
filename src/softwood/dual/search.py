"""The search for the noise level with the least held-out error."""

from collections.abc import Callable

import numpy as np

from softwood.core.pruning import first_minimum

_LEAST_SEARCHED, _MOST_SEARCHED = 0.01, 3.0
_GOLDEN = (np.sqrt(5) - 1) / 2
_BRACKETING_STEPS = 9
_COLUMN_FACTORS = (0.0, 0.5, 2.0, 4.0)


def search_noise(error: Callable[[float], float]) -> tuple[np.ndarray, np.ndarray]:
    """The ten levels that a search tries, ascending, and their errors.

    One is zero. The others narrow a bracket on the logarithm of the level by golden sections.
    Unlike a parabolic search, this tries the same levels if the errors differ only by rounding.
    """
    tried = {0.0: error(0.0)}

    def probe(log_noise: float) -> float:
        noise = float(np.exp(log_noise))
        tried[noise] = error(noise)
        return tried[noise]

    # `inner` is the best point so far. It lies between the bracket's ends, nearer to `near`.
    far, near = np.log([_LEAST_SEARCHED, _MOST_SEARCHED])
    inner = far + _GOLDEN * (near - far)
    least = probe(inner)
    for _ in range(_BRACKETING_STEPS - 1):
        other = near + _GOLDEN * (far - near)
        found = probe(other)
        if _is_lower(found, least):
            near, far, inner, least = inner, far, other, found
        else:
            near, far = other, near
    noises = np.array(sorted(tried))
    return noises, np.array([tried[noise] for noise in noises])


def refine_by_column(
    error: Callable[[np.ndarray], float], noise: float, columns: np.ndarray, n_columns: int
) -> np.ndarray:
    """From one shared level, give each of `columns` in turn the multiple of it that does best."""
    noises = np.full(n_columns, noise)
    base, least = noise or np.sqrt(_LEAST_SEARCHED * _MOST_SEARCHED), error(noises)
    for column in columns:
        for factor in _COLUMN_FACTORS:
            trial = noises.copy()
            trial[column] = factor * base
            found = error(trial)
            if _is_lower(found, least):
                noises, least = trial, found
    return noises


def _is_lower(error: float, least: float) -> bool:
    """Whether an error is lower by more than rounding."""
    return first_minimum(np.array([least, error])) == 1
