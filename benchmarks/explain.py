"""`explain` beside the shap package's TreeExplainer on default boosting, in processor time.

python benchmarks/explain.py
"""

from functools import partial

import numpy as np
import shap
from datasets import load_suite
from peers import boosting, one_hot
from reporting import seconds
from sklearn.datasets import make_friedman1
from threadpoolctl import threadpool_limits

from softwood import FuzzyTreeClassifier, FuzzyTreeRegressor, explain

N_ROWS, N_LEAVES = 10_000, 64
REAL_SETS = ("diamonds", "deliveries", "ames", "churn", "hpc")


def problems():
    """Each as a name, a task, our table, the peer's matrix and the target."""
    X, y = make_friedman1(N_ROWS, 10, noise=1, random_state=0)
    yield "friedman1", "regression", X, X, y
    for problem in load_suite():
        if problem.name in REAL_SETS:
            yield problem.name, problem.task, problem.X, one_hot(problem.X), problem.y


def main():
    print("| Data | Columns | Leaves | Depth | `explain`, s | shap, s | Speed-up |")
    print("|---|---|---|---|---|---|---|")
    for name, task, X, matrix, y in problems():
        kind = FuzzyTreeRegressor if task == "regression" else FuzzyTreeClassifier
        model = kind(max_leaf_nodes=N_LEAVES, pruning=None).fit(X, y)
        explainer = shap.TreeExplainer(boosting(task).fit(matrix, y))
        rows = np.arange(N_ROWS) % len(y)
        ours = seconds(partial(explain, model, X.take(rows, axis=0)))
        theirs = seconds(partial(explainer.shap_values, matrix[rows]))
        print(
            f"| {name} | {X.shape[1]} | {model.get_n_leaves()} | {model.get_depth()} | {ours:.2f} "
            f"| {theirs:.1f} | {theirs / ours:.0f}x |",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
