"""How often a fuzzy classifier's 90 % intervals hold the true probability, by simulation.

Every repeat draws new rows and grows a new tree, so the choice of the splits is included.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import softmax

from softwood import FuzzyTreeClassifier, rules_table

N_COLUMNS, N_NEW_ROWS = 12, 5000
# A leaf stands for the rows that belong to it at least this much.
WHOLLY = 0.95


def ramp(x, start, end):
    return np.clip((x - start) / (end - start), 0, 1)


def friedman(X):
    x0, x1, x2, x3, x4 = X.T[:5]
    return (10 * np.sin(np.pi * x0 * x1) + 20 * (x2 - 0.5) ** 2 + 10 * x3 + 5 * x4 - 14.4) / 3


# The logits of every class but the first, on uniform columns.
TRUTHS = {
    "nothing": lambda X: [np.full(len(X), -1.0)],
    "steps": lambda X: [np.where(X[:, 0] > 0.6, 1.0, np.where(X[:, 1] > 0.5, -0.5, -2.0))],
    "ramps": lambda X: [-2 + ramp(X[:, 0], 0.2, 0.7) * (1.5 + 2.5 * ramp(X[:, 1], 0.4, 0.8))],
    "linear": lambda X: [(X[:, :4] - 0.5) @ [4, 3, 2, 1]],
    "weak": lambda X: [(X - 0.5) @ np.linspace(2, 0, N_COLUMNS) - 1],
    "rare": lambda X: [(X[:, :3] - 0.5) @ [4, 2, 1] - 3.2],
    "Friedman": lambda X: [friedman(X)],
    "three classes": lambda X: [4 * X[:, 0] - 2 * X[:, 1] - 1, 3 * (X[:, 2] > 0.5) * X[:, 1] - 1],
}


def draw(truth, n_rows, generator):
    X = generator.random((n_rows, N_COLUMNS))
    chances = softmax(np.column_stack([np.zeros(n_rows), *TRUTHS[truth](X)]), axis=1)
    y = (generator.random((n_rows, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    return X, y, chances


def coverage(truth, n_rows, seed, **parameters):
    """The shares of new rows and of leaves that are covered, and the rows' mean width."""
    generator = np.random.default_rng(seed)
    model = FuzzyTreeClassifier(**parameters).fit(*draw(truth, n_rows, generator)[:2])
    X, _, chances = draw(truth, N_NEW_ROWS, generator)
    low, high = model.predict_proba_interval(X).transpose(2, 0, 1)
    is_in = model.memberships(X) >= WHOLLY
    leaves = [
        leaf[f"low({k})"] <= chance <= leaf[f"high({k})"]
        for leaf, rows in zip(rules_table(model), is_in.T, strict=True)
        if rows.any()
        for k, chance in enumerate(chances[rows].mean(axis=0))
    ]
    rows = (low <= chances) & (chances <= high)
    return {"rows": rows.mean(), "leaves": np.mean(leaves), "width": np.mean(high - low)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="that of the first repeat")
    arguments = parser.parse_args()
    records = [
        {"truth": truth, "n_rows": n_rows, "max_leaf_nodes": size}
        | coverage(truth, n_rows, arguments.seed + repeat, max_leaf_nodes=size)
        for truth in TRUTHS
        for n_rows in (300, 1000, 5000)
        for size in (64, 6)
        for repeat in range(arguments.repeats)
    ]
    table = pd.DataFrame(records)
    print(
        table.pivot_table(index=["max_leaf_nodes", "truth"], columns="n_rows").round(2).to_string()
    )
    print(table.groupby("max_leaf_nodes")[["rows", "leaves", "width"]].mean().round(3))


if __name__ == "__main__":
    main()
