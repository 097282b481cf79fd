"""Our models beside their peers on real data: five folds, one thread, processor time.

python benchmarks/suite.py --each                           # all models but the slow peers
python benchmarks/suite.py --suite skewed --models fuzzy fuzzy-forest --shuffles 0 1 2

The slow peers can be run beforehand, and their results read back:

python benchmarks/suite.py --store results --models catboost ebm
python benchmarks/suite.py --store results --models fuzzy --stored catboost ebm

Errors and times are geometric means of the ratio to a reference: scikit-learn's random forest or,
on the large suite, LightGBM. The error is the mean squared error, or the Brier score summed over
classes. Our times include reading the DataFrame.
"""

import argparse
import json
import signal
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import truth
from datasets import SUITES, Problem, load_suite
from reporting import heading, row, seconds
from scipy.stats import gmean
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import softwood


def ours(family: str, task: str, **parameters):
    kind = "Regressor" if task == "regression" else "Classifier"
    return getattr(softwood, family + kind)(**parameters)


# name: (a model for a task, whether it needs one-hot columns)
OURS = {
    "fuzzy": (partial(ours, "FuzzyTree"), False),
    "fuzzy-8": (partial(ours, "FuzzyTree", max_leaf_nodes=8), False),
    "fuzzy-sum": (partial(ours, "FuzzyTree", max_trees=None), False),
    "additive": (partial(ours, "FuzzyAdditive"), False),
    "scorecard": (partial(ours, "FuzzyAdditive", max_pairs=0), False),
    "fuzzy-forest": (partial(ours, "FuzzyForest"), False),
    "crisp": (partial(ours, "CrispTree"), False),
    "crisp-8": (partial(ours, "CrispTree", max_leaf_nodes=8), False),
    "dual-bagged": (
        lambda task: softwood.DualBaggingWrapper(ours("CrispTree", task, pruning=None)),
        False,
    ),
}
PEERS = {
    "constant": (peers.constant, False),
    "pruned-tree": (peers.pruned_tree, True),
    "linear": (peers.linear, True),
    "forest": (peers.forest, True),
    "boosting": (peers.boosting, False),
    "lightgbm": (peers.lightgbm, False),
    "catboost": (peers.catboost, True),
    "ebm": (peers.ebm, False),
    # The default averages 14 bags, and takes up to a minute a fit.
    "ebm-2-bags": (partial(peers.ebm, outer_bags=2), False),
}
MODELS = OURS | PEERS
SLOW = ("catboost", "ebm", "ebm-2-bags")
MOST_EBM_SECONDS = 60

# The measures of the report, and their titles.
RATIOS = {"error": "Error", "fit": "Fit time", "predict": "Predict time", "log loss": "Log loss"}
MEANS = {"accuracy": "Accuracy", "calibration": "Calibration error", "coverage": "90 % covers"}
SIZES = {"leaves": "Leaves", "depth": "Depth", "carrying": "Leaves carrying 80 %"}
TRUTH = {
    "leaf gap": "Leaf gap",
    "stray ramps": "Ramps with an end outside their rows",
    "vague categories": "Category splits with a side that no label takes wholly",
    "steady root": "Folds with the commonest root column",
}


def regression_scores(model, X, y) -> dict[str, float]:
    scores = {"error": np.mean((model.predict(X) - y) ** 2)}
    if hasattr(model, "predict_quantiles"):
        low, high = model.predict_quantiles(X, [0.05, 0.95]).T
        scores["coverage"] = np.mean((low <= y) & (y <= high))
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
    if not hasattr(tree, "get_n_leaves"):
        return {}
    scores = {"leaves": tree.get_n_leaves(), "depth": tree.get_depth()}
    if getattr(model, "max_trees", None) == 1:
        heaviest_first = -np.sort(-model.memberships(X), axis=1)
        scores["carrying"] = np.median((heaviest_first.cumsum(axis=1) < 0.8).sum(axis=1) + 1)
    return scores


def measure(name: str, problem: Problem, shuffle: int, time_fit=seconds) -> dict[str, float]:
    """Each measure's mean over the folds of one shuffle."""
    make, needs_one_hot = MODELS[name]
    X, y = peers.one_hot(problem.X) if needs_one_hot else problem.X, problem.y
    scorer = regression_scores if problem.task == "regression" else classification_scores
    folds, roots = [], []
    for train, test in problem.folds(shuffle):
        model, X_train, X_test = make(problem.task), X.take(train, axis=0), X.take(test, axis=0)
        scores = {"fit": time_fit(partial(model.fit, X_train, y[train]))}
        scores["predict"] = seconds(partial(model.predict, X_test))
        scores |= scorer(model, X_test, y[test]) | size_scores(model, X_test)
        if name in ("fuzzy", "fuzzy-8", "fuzzy-sum"):
            scores |= truth.false_tests(model, X_train)
        if name in ("fuzzy", "fuzzy-8"):
            scores["leaf gap"] = truth.leaf_gap(model, X_train, y[train])
        if name == "fuzzy":
            size = max(model.get_n_leaves(), 2)
            crisp = ours("CrispTree", problem.task, max_leaf_nodes=size, pruning=None)
            scores["crisp error"] = scorer(crisp.fit(X_train, y[train]), X_test, y[test])["error"]
        if name in ("fuzzy", "fuzzy-8", "crisp", "crisp-8"):
            roots.append(model.tree_.column[0])
        folds.append(scores)
    means = pd.DataFrame(folds).mean().to_dict()
    if len(roots) > 1:
        means["steady root"] = max(map(roots.count, roots)) / len(roots)
    return means


def measure_in_time(name: str, problem: Problem, shuffle: int) -> dict[str, float]:
    """`measure`; but nothing for the default EBM where a fit takes over a minute."""
    if name != "ebm":
        return measure(name, problem, shuffle)

    def give_up(*_) -> None:
        raise TimeoutError

    def limited(fit) -> float:
        signal.setitimer(signal.ITIMER_REAL, MOST_EBM_SECONDS)
        try:
            return seconds(fit)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    signal.signal(signal.SIGALRM, give_up)
    try:
        return measure(name, problem, shuffle, limited)
    except TimeoutError:
        return {"error": np.nan}


def result(name: str, problem: Problem, shuffle: int, store: Path | None, reuse: bool) -> dict:
    """`measure`, written to the store if there is one, and with `reuse` read from it."""
    if store is None:
        return measure_in_time(name, problem, shuffle)
    path = store / name / f"{problem.name}-{shuffle}.json"
    if not (reuse and path.exists()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure_in_time(name, problem, shuffle)))
    return json.loads(path.read_text())


def tabulate(titles: dict[str, str], cells: dict[str, dict[str, str]]) -> None:
    """Print {model: {measure: text}}, without its empty rows and columns."""
    keys = [key for key in titles if any(key in found for found in cells.values())]
    if keys:
        heading("Model", *(titles[key] for key in keys))
    for name, found in cells.items():
        if found.keys() & keys:
            row(name, *(found.get(key, "") for key in keys))


def summarise(results: dict[str, pd.DataFrame], reference: str) -> None:
    cells: dict[str, dict[str, str]] = {name: {} for name in results}
    for name, table in results.items():
        for key in table:
            if key in RATIOS:
                cells[name][key] = f"{gmean((table[key] / results[reference][key]).dropna()):.3f}"
            elif key in SIZES:
                cells[name][key] = f"{gmean(np.maximum(table[key], 1)):.1f}"
            else:
                cells[name][key] = f"{table[key].mean():.3f}"
    tabulate(RATIOS | MEANS | SIZES, cells)
    tabulate(TRUTH, cells)


def against_rivals(results: dict[str, pd.DataFrame]) -> None:
    """Our errors over those of a rival on each set: the geometric mean, and the worst set."""
    errors = pd.DataFrame({name: table["error"] for name, table in results.items()})
    best_peer = errors[errors.columns.intersection(list(PEERS))].min(axis=1)
    cells = {}
    for name in errors.columns.intersection(list(OURS)):
        rivals = {"peer": best_peer, "constant": errors["constant"]}
        rivals |= {key: errors[key] for key in ("ebm", "ebm-2-bags") if key in errors}
        if "crisp error" in results[name]:
            rivals["crisp"] = results[name]["crisp error"]
        ratios = {key: (errors[name] / rival).dropna() for key, rival in rivals.items()}
        cells[name] = {
            key: f"{gmean(ratio):.3f} (worst: {ratio.idxmax()}, {ratio.max():.3f})"
            for key, ratio in ratios.items()
        }
    titles = {
        "peer": "Error / the best peer's",
        "constant": "Error / a constant's",
        "ebm": "Error / EBM's",
        "ebm-2-bags": "Error / EBM's with 2 bags",
        "crisp": "Error / a crisp tree's with as many leaves",
    }
    tabulate(titles, cells)


def each_data_set(results: dict[str, pd.DataFrame], reference: str) -> None:
    others, base = [name for name in results if name != reference], results[reference].error
    heading(f"Error / {reference}'s", *others)
    for data in base.index:
        row(data, *(f"{results[name].error[data] / base[data]:.3f}" for name in others))


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    quick = [name for name in MODELS if name not in SLOW]
    parser.add_argument("--models", nargs="*", choices=MODELS, default=quick, help="to measure")
    parser.add_argument(
        "--stored",
        nargs="+",
        choices=MODELS,
        default=[],
        help="to measure only if not in the store",
    )
    parser.add_argument("--store", type=Path, help="a folder that keeps each result")
    parser.add_argument("--suite", choices=SUITES, default="main")
    parser.add_argument("--task", choices=["regression", "classification"])
    parser.add_argument("--shuffles", nargs="+", type=int, default=[0], help="seeds of the folds")
    parser.add_argument("--each", action="store_true", help="also list each data set")
    return parser.parse_args()


def main() -> None:
    arguments = read_arguments()
    warnings.simplefilter("ignore", ConvergenceWarning)
    reference = "lightgbm" if arguments.suite == "large" else "forest"
    names = dict.fromkeys([reference, *arguments.models, *arguments.stored, "constant"])
    for task in [arguments.task] if arguments.task else ["regression", "classification"]:
        measured: dict[str, dict[str, pd.Series]] = {name: {} for name in names}
        for problem in load_suite(arguments.suite, task):
            for name in names:
                reuse = name not in arguments.models
                shuffles = [
                    result(name, problem, shuffle, arguments.store, reuse)
                    for shuffle in arguments.shuffles
                ]
                measured[name][problem.name] = pd.DataFrame(shuffles).mean()
        results = {name: pd.DataFrame(found).T for name, found in measured.items()}
        print(f"\n{arguments.suite} suite, {task}, {len(results[reference])} data sets")
        summarise(results, reference)
        against_rivals(results)
        if arguments.each:
            each_data_set(results, reference)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
