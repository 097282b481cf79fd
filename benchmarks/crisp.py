"""Crisp trees and dual bagging beside scikit-learn's trees, on one thread, in processor time.

python benchmarks/crisp.py                  # everything but `million` and `sparse`
python benchmarks/crisp.py speed million    # chosen parts
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from datasets import load_suite
from peers import one_hot
from reporting import heading, peak_bytes, row, seconds
from scipy.sparse import random_array
from scipy.stats import gmean
from sklearn.datasets import make_friedman1
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor
from softwood.estimators.dual_bagging import DualBaggingWrapper

# The task, the criterion, and the number of equally large classes that the target is cut into.
TASKS = [
    ("regression", "squared_error", 0),
    ("2 classes, Gini", "gini", 2),
    ("2 classes, entropy", "entropy", 2),
    ("10 classes, Gini", "gini", 10),
]


def friedman(n_rows: int, n_columns: int = 20, n_classes: int = 0, seed: int = 0):
    X, y = make_friedman1(n_rows, n_columns, noise=1, random_state=seed)
    if n_classes:
        y = np.quantile(y, np.arange(1, n_classes) / n_classes).searchsorted(y)
    return X, y


def unpruned_pair(criterion: str):
    if criterion == "squared_error":
        return CrispTreeRegressor(pruning=None), DecisionTreeRegressor(random_state=0)
    return (
        CrispTreeClassifier(criterion=criterion, pruning=None),
        DecisionTreeClassifier(criterion=criterion, random_state=0),
    )


def speed(sizes=(500, 10_000, 100_000), tasks=TASKS) -> None:
    heading("Rows", "Task", "Fit (s)", "scikit-learn (s)", "Speed", "Predict as many", "One row")
    for n_rows in sizes:
        new, _ = friedman(n_rows, seed=1)
        for task, criterion, n_classes in tasks:
            X, y = friedman(n_rows, n_classes=n_classes)
            models = unpruned_pair(criterion)
            repeats = max(min(50_000 // n_rows, 30), 1)
            fit = [seconds(partial(model.fit, X, y), repeats) for model in models]
            many = [seconds(partial(model.predict, new), repeats + 2) for model in models]
            one = [seconds(partial(model.predict, new[:1]), 200) for model in models]
            ratios = (f"{theirs / ours:.2f}x" for ours, theirs in (fit, many, one))
            row(f"{n_rows:,}", task, f"{fit[0]:.3g}", f"{fit[1]:.3g}", *ratios)


def lopsided() -> None:
    """The worst case met: rare flags and a noisy target, which make a very deep tree."""
    generator = np.random.default_rng(0)
    X = (generator.random((10_000, 100)) < 0.05).astype(float)
    y = generator.normal(X[:, 0])
    ours, theirs = (seconds(partial(m.fit, X, y), 3) for m in unpruned_pair("squared_error"))
    heading("Data", "Fit (s)", "scikit-learn (s)", "Speed")
    row("10,000 x 100 rare flags", f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.2f}x")


def untidy() -> None:
    """Predicting with missing values and a category, which scikit-learn gets as integer codes."""
    generator = np.random.default_rng(0)

    def tables(n_rows: int, missing: float, n_labels: int, seed: int):
        X, y = friedman(n_rows, 10, seed=seed)
        X[generator.random(X.shape) < missing] = np.nan
        if not n_labels:
            return (X, X), y
        codes = generator.integers(n_labels, size=n_rows)
        frame = pd.DataFrame(X).add_prefix("x")
        labels = pd.Categorical.from_codes(codes, [f"label {code}" for code in range(n_labels)])
        return (frame.assign(kind=labels), frame.assign(kind=codes)), y + 3 * np.sin(codes)

    heading("Data", "Speed at 256 leaves", "Unpruned")
    for name, missing, new_missing, n_labels in (
        ("10 % missing", 0.1, 0.1, 0),
        ("20 labels", 0, 0, 20),
        ("10 % missing and 20 labels", 0.1, 0.1, 20),
        ("10 % missing, none in training", 0, 0.1, 0),
    ):
        seen, y = tables(20_000, missing, n_labels, seed=0)
        unseen, _ = tables(100_000, new_missing, n_labels, seed=1)
        ratios = []
        for size in (256, None):
            ours, theirs = (
                seconds(partial(model.set_params(max_leaf_nodes=size).fit(X, y).predict, new), 5)
                for model, X, new in zip(unpruned_pair("squared_error"), seen, unseen, strict=True)
            )
            ratios.append(f"{theirs / ours:.2f}x")
        row(name, *ratios)


def sparse() -> None:
    X = random_array((4000, 3000), density=0.01, format="csr", rng=0)
    y = X[:, :50].sum(axis=1) > 0.3
    peak = peak_bytes(partial(CrispTreeClassifier().fit, X, y))
    heading("Data", "Peak memory over the dense size")
    row("sparse 4,000 x 3,000", f"{peak / (8 * X.shape[0] * X.shape[1]):.2f}")


def million() -> None:
    speed([1_000_000], TASKS[:2])


def memory() -> None:
    heading("Model, at 1,000,000 x 20", "Peak extra memory over the size of X")
    for name, model, n_classes in (
        ("regression, unpruned", CrispTreeRegressor(pruning=None), 0),
        ("2 classes, unpruned", CrispTreeClassifier(pruning=None), 2),
        ("regression, default", CrispTreeRegressor(), 0),
    ):
        X, y = friedman(1_000_000, n_classes=n_classes)
        row(name, f"{peak_bytes(partial(model.fit, X, y)) / X.nbytes:.2f}")


def searched_tree(task: str, y: np.ndarray) -> GridSearchCV:
    """Ten values of `ccp_alpha`, from 1e-5 to 0.1 of the root's impurity."""
    if task == "regression":
        tree, impurity, scoring = DecisionTreeRegressor, y.var(), "neg_mean_squared_error"
    else:
        shares = np.unique(y, return_counts=True)[1] / len(y)
        tree, impurity = DecisionTreeClassifier, 1 - shares @ shares

        def scoring(model, X, y):
            return -error(model, X, y)

    grid = {"ccp_alpha": impurity * np.geomspace(1e-5, 0.1, 10)}
    return GridSearchCV(tree(random_state=0), grid, scoring=scoring)


def error(model, X, y: np.ndarray) -> float:
    if not hasattr(model, "classes_"):
        return mean_squared_error(y, model.predict(X))
    return np.square(model.predict_proba(X) - (y[:, None] == model.classes_)).sum(axis=1).mean()


def time_and_error(make: Callable, problem, X) -> np.ndarray:
    results = []
    for train, test in problem.folds():
        model = make(problem.task, problem.y[train])
        spent = seconds(partial(model.fit, X.take(train, axis=0), problem.y[train]))
        results.append([spent, error(model, X.take(test, axis=0), problem.y[test])])
    return np.mean(results, axis=0)


def default_tree(task: str, y: np.ndarray):
    return CrispTreeRegressor() if task == "regression" else CrispTreeClassifier()


def pruning() -> None:
    heading("Data set", "Fit (s)", "Grid search (s)", "Speed", "Error over the search's")
    for task in ("regression", "classification"):
        ratios = []
        for problem in load_suite(task=task):
            ours = time_and_error(default_tree, problem, problem.X)
            theirs = time_and_error(searched_tree, problem, one_hot(problem.X))
            ratios.append([theirs[0] / ours[0], ours[1] / theirs[1]])
            times = (f"{ours[0]:.3f}", f"{theirs[0]:.3f}")
            row(problem.name, *times, f"{ratios[-1][0]:.1f}x", f"{ratios[-1][1]:.3f}")
        faster, worse = gmean(ratios)
        row(f"**{task}, geometric mean**", "", "", f"{faster:.1f}x", f"{worse:.3f}")


def accuracy(n_sets: int = 20) -> None:
    tree = CrispTreeRegressor(pruning=None)
    models = {
        "full tree": tree,
        "dual-bagged": DualBaggingWrapper(tree),
        "uniform noise": DualBaggingWrapper(tree, distribution="uniform"),
        "a level per column": DualBaggingWrapper(tree, per_column=True),
        "around scikit-learn's tree": DualBaggingWrapper(DecisionTreeRegressor(random_state=0)),
    }
    test = friedman(2000, 10, seed=n_sets)
    heading(f"Friedman #1, {n_sets} sets of 500 x 10", "Test MSE", "Fit (s)")
    for name, model in models.items():
        results = [
            (seconds(partial(model.fit, *friedman(500, 10, seed=seed))), error(model, *test))
            for seed in range(n_sets)
        ]
        spent, mse = np.mean(results, axis=0)
        row(name, f"{mse:.2f}", f"{spent:.3f}")


def propagation(n_draws: int = 100) -> None:
    X, y = friedman(100_000, 10)
    tree = DecisionTreeRegressor(random_state=0).fit(X, y)
    (new, _), validation = friedman(2000, 10, seed=1), friedman(2000, 10, seed=2)
    frozen = FrozenEstimator(tree)
    tuned = DualBaggingWrapper(frozen).fit(X, y, X_val=validation[0], y_val=validation[1]).noise_
    generator = np.random.default_rng(0)

    def by_drawing(deviations: np.ndarray) -> np.ndarray:
        noisy = new[:, None] + deviations * generator.standard_normal((len(new), n_draws, 10))
        return tree.predict(noisy.reshape(-1, 10)).reshape(len(new), -1).mean(axis=1)

    heading("Noise", "Soft (us a row)", "100 draws", "Speed", "Soft's RMS miss", "Draws' RMS miss")
    for noise in (tuned / 2, tuned, 0.5):
        wrapper = DualBaggingWrapper(frozen, noise=noise).fit(X, y)
        methods = (partial(wrapper.predict, new), partial(by_drawing, noise * wrapper.scales_))
        soft, drawn = (seconds(method, 5) / len(new) * 1e6 for method in methods)
        leaf_values = wrapper.tree_.value[wrapper.tree_.leaves, 0]
        exact = wrapper.memberships(new[:200]) @ leaf_values
        misses = (f"{mean_squared_error(exact, method()[:200]) ** 0.5:.3f}" for method in methods)
        name = f"{noise:.2f}" + " (auto)" * (noise == tuned)
        row(name, f"{soft:.0f}", f"{drawn:.0f}", f"{drawn / soft:.1f}x", *misses)


if __name__ == "__main__":
    usual = {
        part.__name__: part
        for part in (speed, lopsided, untidy, memory, pruning, accuracy, propagation)
    }
    parts = usual | {"million": million, "sparse": sparse}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    with threadpool_limits(1):
        for chosen in parser.parse_args().parts or usual:
            parts[chosen]()
