"""Our models beside their peers on real data: five folds, one thread, processor time.

python benchmarks/suite.py                                  # all models but CatBoost
python benchmarks/suite.py --models fuzzy boosting catboost --suite check --each

Errors and times are geometric means of the ratio to scikit-learn's random forest. The error is the
mean squared error, or the Brier score summed over classes. Our times include reading the DataFrame.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
import peers
import synthetic
from datasets import Problem, load_suite
from reporting import heading, row, seconds
from scipy.stats import gmean, norm
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import softwood


def ours(family: str, task: str, **parameters):
    kind = "Regressor" if task == "regression" else "Classifier"
    return getattr(softwood, family + kind)(**parameters)


# name: (a model for a task, whether it needs one-hot columns)
MODELS = {
    "forest": (peers.forest, True),
    "fuzzy": (partial(ours, "FuzzyTree"), False),
    "fuzzy-sum": (partial(ours, "FuzzyTree", max_trees=None), False),
    "fuzzy-forest": (partial(ours, "FuzzyForest"), False),
    "crisp": (partial(ours, "CrispTree"), False),
    "dual-bagged": (
        lambda task: softwood.DualBaggingWrapper(ours("CrispTree", task, pruning=None)),
        False,
    ),
    "pruned-tree": (peers.pruned_tree, True),
    "linear": (peers.linear, True),
    "boosting": (peers.boosting, False),
    "catboost": (peers.catboost, True),
}


def regression_scores(model, X, y) -> dict[str, float]:
    scores = {"error": np.mean((model.predict(X) - y) ** 2)}
    if isinstance(model, softwood.FuzzyTreeRegressor):
        mean, std = model.predict(X, return_std=True)
        scores["coverage"] = np.mean(np.abs(y - mean) <= norm.ppf(0.95) * std)
    return scores


def classification_scores(model, X, y) -> dict[str, float]:
    probabilities, truth = model.predict_proba(X), y[:, None] == model.classes_
    confidence = probabilities.max(axis=1)
    is_right = truth[np.arange(len(y)), probabilities.argmax(axis=1)]
    # Expected calibration error, over ten bins of confidence.
    gaps = np.bincount(np.minimum(confidence * 10, 9).astype(int), confidence - is_right)
    return {
        "error": peers.brier_score(model, X, y),
        "log loss": -np.log(np.maximum((probabilities * truth).sum(axis=1), 1e-6)).mean(),
        "accuracy": is_right.mean(),
        "calibration": np.abs(gaps).sum() / len(y),
    }


def size_scores(model, X) -> dict[str, float]:
    tree = getattr(model, "best_estimator_", model)
    scores = {"leaves": tree.get_n_leaves()} if hasattr(tree, "get_n_leaves") else {}
    if getattr(model, "max_trees", None) == 1:
        heaviest_first = -np.sort(-model.memberships(X), axis=1)
        scores["carrying"] = np.median((heaviest_first.cumsum(axis=1) < 0.8).sum(axis=1) + 1)
    return scores


def measure(name: str, problem: Problem) -> pd.Series:
    make, needs_one_hot = MODELS[name]
    X = peers.one_hot(problem.X) if needs_one_hot else problem.X
    scorer = regression_scores if problem.task == "regression" else classification_scores
    folds = []
    for train, test in problem.folds():
        model, X_test = make(problem.task), X.take(test, axis=0)
        scores = {"fit": seconds(partial(model.fit, X.take(train, axis=0), problem.y[train]))}
        scores["predict"] = seconds(partial(model.predict, X_test))
        folds.append(scores | scorer(model, X_test, problem.y[test]) | size_scores(model, X_test))
    return pd.DataFrame(folds).mean()


def summarise(results: dict[str, pd.DataFrame]) -> None:
    ratios = {
        "error": "Error",
        "fit": "Fit time",
        "predict": "Predict time",
        "log loss": "Log loss",
    }
    means = {"accuracy": "Accuracy", "calibration": "Calibration error", "coverage": "90 % covers"}
    sizes = {"leaves": "Leaves", "carrying": "Leaves carrying 80 %"}
    titles = {
        key: title
        for key, title in (ratios | means | sizes).items()
        if any(key in table for table in results.values())
    }
    heading("Model", *titles.values())
    for name, table in results.items():
        cells = {
            key: f"{gmean(table[key] / results['forest'][key]):.3f}"
            for key in ratios
            if key in table
        }
        cells |= {key: f"{table[key].mean():.3f}" for key in means if key in table}
        cells |= {key: f"{gmean(table[key]):.1f}" for key in sizes if key in table}
        row(name, *(cells.get(key, "") for key in titles))


def each_data_set(results: dict[str, pd.DataFrame]) -> None:
    others, forest = [name for name in results if name != "forest"], results["forest"]
    heading("Error / forest's", *others)
    for data in forest.index:
        row(data, *(f"{results[name].error[data] / forest.error[data]:.2f}" for name in others))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS)[:-1])
    parser.add_argument("--suite", choices=["main", "check"], default="main")
    parser.add_argument("--task", choices=["regression", "classification"])
    parser.add_argument("--each", action="store_true", help="also list each data set")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for task in [arguments.task] if arguments.task else ["regression", "classification"]:
        names = dict.fromkeys(["forest", *arguments.models])
        measured = {
            problem.name: {name: measure(name, problem) for name in names}
            for problem in load_suite(arguments.suite, task)
        }
        results = {
            name: pd.DataFrame({data: found[name] for data, found in measured.items()}).T
            for name in names
        }
        print(f"\n{task}, {len(measured)} data sets")
        summarise(results)
        if arguments.each:
            each_data_set(results)
    if arguments.suite == "main" and arguments.task != "classification":
        synthetic.main()


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
