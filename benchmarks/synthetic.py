"""Friedman #1 and four problems that defeat greedy trees, against their true functions.

Run: python benchmarks/synthetic.py
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import peers
from reporting import heading, row
from threadpoolctl import threadpool_limits

from softwood import FuzzyAdditiveRegressor, FuzzyTreeRegressor

TEST_ROWS = 10_000


def friedman(X: np.ndarray) -> np.ndarray:
    return 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5]


# name: (true function, rows, columns, noise)
HARD_PROBLEMS = {
    "XOR, 2,000 x 10": (lambda X: 2.0 * ((X[:, 0] > 0.5) ^ (X[:, 1] > 0.5)), 2000, 10, 0.3),
    "Pure noise, 300 x 500": (lambda X: np.zeros(len(X)), 300, 500, 1.0),
    "Friedman #1, 250 x 250": (friedman, 250, 250, 1.0),
    "Step on the top 1 %, 2,000 x 10": (lambda X: 10.0 * (X[:, 0] > 0.99), 2000, 10, 0.3),
}


def fits(make_model: Callable, problem: tuple, n_samples: int) -> list[tuple[float, object]]:
    """The mean squared distance from the true function, and the model, for each sample."""
    truth, n_rows, n_columns, noise = problem
    results = []
    for seed in range(n_samples):
        generator = np.random.default_rng(seed)
        X, X_test = generator.random((n_rows, n_columns)), generator.random((TEST_ROWS, n_columns))
        model = make_model().fit(X, truth(X) + noise * generator.standard_normal(n_rows))
        results.append((np.mean((model.predict(X_test) - truth(X_test)) ** 2), model))
    return results


def main() -> None:
    others = [
        partial(peer, "regression") for peer in (peers.boosting, peers.forest, peers.pruned_tree)
    ]
    ours = [FuzzyTreeRegressor, FuzzyAdditiveRegressor]
    models = ["fuzzy", "its leaves", "additive", "boosting", "forest", "pruned-tree"]
    heading("Problem", "Measure", *models)
    cases = [("Friedman #1, 500 x 10", (friedman, 500, 10, 1.0), 20, "test MSE", lambda e: e + 1)]
    cases += [
        (name, problem, 8, "RMSE to truth", np.sqrt) for name, problem in HARD_PROBLEMS.items()
    ]
    for name, problem, n_samples, measure, convert in cases:
        found = [fits(make, problem, n_samples) for make in (*ours, *others)]
        errors = [f"{np.mean([convert(error) for error, _ in each]):.2f}" for each in found]
        leaves = np.mean([model.get_n_leaves() for _, model in found[0]])
        row(name, measure, errors[0], f"{leaves:.1f}", *errors[1:])


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
