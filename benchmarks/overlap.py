"""What `max_overlap` costs in error on the main suite, and how many rows it keeps in one leaf."""

import numpy as np
from datasets import load_suite
from reporting import heading, row
from scipy.stats import gmean
from suite import ours
from threadpoolctl import threadpool_limits
from truth import ROUNDING, leaf_memberships

OVERLAPS = (1, 0.5, 0.25, 0.1, 0)


def measure(problem, max_overlap):
    """The held-out squared error or Brier score, and the share of rows wholly in one leaf."""
    scores = []
    for train, test in problem.folds():
        model = ours("FuzzyTree", problem.task, max_overlap=max_overlap)
        model.fit(problem.X.iloc[train], problem.y[train])
        X, y = problem.X.iloc[test], problem.y[test]
        if problem.task == "regression":
            errors = np.square(model.predict(X) - y)
        else:
            errors = np.square(model.predict_proba(X) - (y[:, None] == model.classes_)).sum(axis=1)
        is_whole = leaf_memberships(model, X).max(axis=1) > 1 - ROUNDING
        scores.append([errors.mean(), is_whole.mean()])
    return np.mean(scores, axis=0)


def main() -> None:
    for task in ("regression", "classification"):
        problems = load_suite("main", task)
        scores = np.array([[measure(problem, x) for problem in problems] for x in OVERLAPS])
        heading("`max_overlap`", f"Error in {task}", "Rows wholly in one leaf")
        for max_overlap, (errors, whole) in zip(OVERLAPS, scores.transpose(0, 2, 1), strict=True):
            row(max_overlap, f"{gmean(errors / scores[0, :, 0]):.2f}", f"{whole.mean():.0%}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
