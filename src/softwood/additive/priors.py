"""The prior variance of each group of coefficients, learnt from the likelihood.

With all other coefficients integrated out, the rows say of one coefficient what a score q with the
information s would. If a group's coefficients have the variance t, its log evidence is::

    sum(q**2 t / (1 + t s) - log(1 + t s)) / 2

(Tipping and Faul, 2003, "Fast marginal likelihood maximisation for sparse Bayesian models"). Groups
of one kind draw their t from one distribution on a grid, which EM estimates from their evidence
(Stephens, 2017, "False discovery rates: a new deal"). So where few columns matter the others
vanish, and where many do they share their strength. A group then takes the t that gives it its
expected degrees of freedom, ``sum(t s / (1 + t s))``.
"""

import numpy as np

# In the loss's units. The greatest keeps separable classes finite.
_GRID = np.append(0, np.logspace(-8, 2, 21))
# The distribution of each kind starts from this many groups, spread evenly over the grid, and from
# one more that has no variance.
_PRIOR_GROUPS = 2.0
_EM_STEPS = 6
# Below these degrees of freedom, rounding would hide a group's evidence.
_MIN_DF = 1e-3


def learnt_variances(
    coefficients: np.ndarray,
    df: np.ndarray,
    variances: np.ndarray,
    sizes: np.ndarray,
    kinds: np.ndarray,
    n_rivals: np.ndarray,
) -> np.ndarray:
    """The next variance of each group, from a fit at the present ones.

    Parameters
    ----------
    coefficients, df : (n_outputs, n_coefficients) float
        Of outputs that share their variances.
    variances, sizes, kinds : (n_groups,)
    n_rivals : (n_kinds,)
        The groups of each kind that were tried and left out, which count as having no variance.
    """
    starts, n_outputs = sizes.cumsum() - sizes, len(df)
    posterior = variances.repeat(sizes) * np.maximum(1 - df, 1e-12)
    grid = _GRID[:, None]
    evidence, expected = np.zeros((2, len(_GRID), len(sizes)))
    # Of several classes' logits, one is implied by the others.
    freedom = max(n_outputs - 1, 1) / n_outputs
    for squares, information in zip(
        np.square(coefficients / posterior), df / posterior, strict=True
    ):
        gained = grid * information
        kept = 1 / (1 + gained)
        terms = squares * grid * kept - freedom * np.log1p(gained)
        evidence += np.add.reduceat(terms, starts, axis=1)
        expected += np.add.reduceat(gained * kept, starts, axis=1)
    likelihood = np.exp((evidence - evidence.max(axis=0)) / 2) + 1e-300
    members = (kinds[:, None] == np.arange(len(n_rivals))).astype(float)
    counts = np.full((len(_GRID), len(n_rivals)), _PRIOR_GROUPS / len(_GRID))
    counts[0] += n_rivals + 1
    chances = likelihood * counts[:, kinds]
    for _ in range(_EM_STEPS):
        chances /= chances.sum(axis=0)
        # A group's own evidence is no part of its prior.
        chances = likelihood * ((counts + chances @ members)[:, kinds] - chances)
    wanted = np.maximum((chances * expected).sum(axis=0) / chances.sum(axis=0), _MIN_DF * sizes)
    upper, each = (expected[:-1] < wanted).sum(axis=0), np.arange(len(sizes))
    low, high = expected[upper - 1, each], expected[upper, each]
    share = ((wanted - low) / (high - low + 1e-300)).clip(0, 1)
    return _GRID[upper - 1] + share * (_GRID[upper] - _GRID[upper - 1])
