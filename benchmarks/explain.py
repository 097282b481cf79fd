"""`explain` beside the shap package's TreeExplainer on default boosting, in processor time.

python benchmarks/explain.py
"""

from functools import partial

import numpy as np
import shap
from crisp import seconds
from datasets import load_suite
from peers import boosting, one_hot
from sklearn.datasets import make_friedman1
from threadpoolctl import threadpool_limits

from softwood import FuzzyTreeClassifier, FuzzyTreeRegressor
from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor
from softwood.inspection import explain

N_ROWS, N_LEAVES = 10_000, 64
REAL_SETS = ("diamonds", "deliveries", "ames", "churn", "hpc")


def problems():
    """Each as a name, a task, our table, the peer's matrix and the target."""
    X, y = make_friedman1(N_ROWS, 10, noise=1, random_state=0)
    yield "friedman1", "regression", X, X, y
    for problem in load_suite():
        if problem.name in REAL_SETS:
            yield problem.name, problem.task, problem.X, one_hot(problem.X), problem.y


def models(task):
    """The default fuzzy tree, which may stop short of the leaves, and a crisp one with them all."""
    options = {"max_leaf_nodes": N_LEAVES, "pruning": None}
    if task == "regression":
        return FuzzyTreeRegressor(), CrispTreeRegressor(**options)
    return FuzzyTreeClassifier(), CrispTreeClassifier(**options)


def main():
    print("| Data | shap, s | Fuzzy: leaves | s | Speed-up | Crisp: leaves | s | Speed-up |")
    print("|---|---|---|---|---|---|---|---|")
    for name, task, X, matrix, y in problems():
        rows = np.arange(N_ROWS) % len(y)
        explainer = shap.TreeExplainer(boosting(task).fit(matrix, y))
        theirs = seconds(partial(explainer.shap_values, matrix[rows]))
        cells = [name, f"{theirs:.1f}"]
        for model in models(task):
            ours = seconds(partial(explain, model.fit(X, y), X.take(rows, axis=0)))
            cells += [str(model.get_n_leaves()), f"{ours:.2f}", f"{theirs / ours:.0f}x"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
