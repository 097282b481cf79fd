"""The 90 % intervals of `predict_quantiles`, against boosting with the quantile loss.

Usage: python benchmarks/intervals.py [--suites main skewed] [--models tree additive] [--each]
"""

import argparse

import numpy as np
import peers
from datasets import Problem, load_suite
from reporting import heading, row
from sklearn.metrics import mean_pinball_loss

from softwood import FuzzyAdditiveRegressor, FuzzyForestRegressor, FuzzyTreeRegressor

LEVELS = (0.05, 0.95)
MODELS = {
    "tree": FuzzyTreeRegressor,
    "additive": FuzzyAdditiveRegressor,
    "forest": FuzzyForestRegressor,
}


def held_out(problem: Problem, name: str) -> np.ndarray:
    """Each row's prediction and quantiles from the other folds, as (n_rows, 3)."""
    found = np.empty((len(problem.y), 3))
    for train, test in problem.folds():
        model = MODELS[name]().fit(problem.X.iloc[train], problem.y[train])
        found[test, 0] = model.predict(problem.X.iloc[test])
        found[test, 1:] = model.predict_quantiles(problem.X.iloc[test], LEVELS)
    return found


def held_out_by_boosting(problem: Problem) -> np.ndarray:
    X, found = peers.one_hot(problem.X), np.empty((len(problem.y), 2))
    for train, test in problem.folds():
        for index, level in enumerate(LEVELS):
            model = peers.boosting("regression").set_params(loss="quantile", quantile=level)
            found[test, index] = model.fit(X[train], problem.y[train]).predict(X[test])
    return found


def pinball(y: np.ndarray, ends: np.ndarray) -> np.ndarray:
    pairs = zip(ends.T, LEVELS, strict=True)
    return np.array([mean_pinball_loss(y, end, alpha=level) for end, level in pairs])


def coverage(y: np.ndarray, prediction: np.ndarray, ends: np.ndarray) -> list[float]:
    """The share of all rows within their interval, and that in the worst fifth of predictions."""
    covered = (ends[:, 0] <= y) & (y <= ends[:, 1])
    fifths = np.array_split(covered[prediction.argsort(kind="stable")], 5)
    return [covered.mean(), min(fifth.mean() for fifth in fifths)]


def report(name: str, scores: np.ndarray) -> None:
    row(name, *(f"{ratio:.2f}" for ratio in scores[:2]), *(f"{share:.1%}" for share in scores[2:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", default=["main", "skewed"])
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--each", action="store_true", help="print every data set")
    options = parser.parse_args()
    heading("Mean over data sets", "Pinball, 5 %", "Pinball, 95 %", "Coverage", "Worst fifth")
    scores: dict[str, list] = {name: [] for name in [*options.models, "boosting"]}
    for suite in options.suites:
        for problem in load_suite(suite, "regression"):
            y, theirs = problem.y, held_out_by_boosting(problem)
            for name, results in scores.items():
                if name == "boosting":
                    prediction, ends = theirs.mean(axis=1), theirs
                else:
                    found = held_out(problem, name)
                    prediction, ends = found[:, 0], found[:, 1:]
                ratios = pinball(y, ends) / pinball(y, theirs)
                results.append(np.append(ratios, coverage(y, prediction, ends)))
                if options.each:
                    report(f"{name}, {problem.name}", results[-1])
    for name, results in scores.items():
        report(name, np.mean(results, axis=0))


if __name__ == "__main__":
    main()
