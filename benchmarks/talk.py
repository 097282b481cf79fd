"""The tables of Wehenkel's "Towards soft tree induction", with our figures beside the published.

python benchmarks/talk.py                 # print every table
python benchmarks/talk.py --write fuzzy   # and put the chosen ones into the docs page
"""

import argparse
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from softwood import (
    CrispTreeClassifier,
    CrispTreeRegressor,
    DualBaggingWrapper,
    FuzzyTreeRegressor,
    SyntheticClassification,
    SyntheticRegression,
    bias_variance,
    friedman1,
    threshold_spread,
    variance_sources,
)

PAGE = Path(__file__).parents[1] / "docs" / "published-figures.md"

Table = Iterator[list[str]]


def tree(n_splits: int | None = None, **options) -> CrispTreeRegressor:
    n_leaves = None if n_splits is None else n_splits + 1
    return CrispTreeRegressor(max_leaf_nodes=n_leaves, pruning=None, **options)


def perceptron(*layers: int, stop_early: bool = False):
    network = MLPRegressor(
        hidden_layer_sizes=layers, activation="tanh", solver="lbfgs", alpha=0, max_iter=500
    )
    if stop_early:
        # MLPRegressor's own early stopping does not apply to this solver.
        steps = {"max_iter": [10, 20, 40, 80, 160, 320]}
        network = GridSearchCV(network, steps, cv=ShuffleSplit(1, test_size=1 / 3, random_state=0))
    pipeline = make_pipeline(StandardScaler(), network)
    return TransformedTargetRegressor(pipeline, transformer=StandardScaler())


# Each model with its published error, squared bias plus noise, and variance.
MODELS = {
    "Linear regression": (LinearRegression(), (7.0, 6.8, 0.2)),
    "k-NN, k = 1": (KNeighborsRegressor(1), (15.4, 5.0, 10.4)),
    "k-NN, k = 10": (KNeighborsRegressor(10), (8.5, 7.2, 1.3)),
    "MLP (10)": (perceptron(10), (2.0, 1.2, 0.8)),
    "MLP (10, 10)": (perceptron(10, 10), (4.6, 1.4, 3.2)),
    "MLP (10, 10), stopped early": (perceptron(10, 10, stop_early=True), (3.8, 1.5, 2.3)),
    "No test": (tree(0), (25.5, 25.4, 0.1)),
    "1 test": (tree(1), (19.0, 17.7, 1.3)),
    "3 tests": (tree(3), (14.8, 11.1, 3.7)),
    "Full tree": (tree(), (10.2, 3.5, 6.7)),
    "Pruned tree": (CrispTreeRegressor(), (9.1, 4.3, 4.8)),
    "3 tests, 10 bagged": (BaggingRegressor(tree(3)), (11.7, 10.7, 1.0)),
    "Full tree, 10 bagged": (BaggingRegressor(tree()), (5.3, 3.8, 1.5)),
    "Full tree, 25 bagged": (BaggingRegressor(tree(), 25), (5.3, 3.8, 1.5)),
    "Noise 0": (DualBaggingWrapper(tree(), noise=0), (10.2, 3.5, 6.7)),
    "Noise 0.2": (DualBaggingWrapper(tree(), noise=0.2), (6.3, 3.5, 2.8)),
    "Noise 0.5": (DualBaggingWrapper(tree(), noise=0.5), (5.3, 4.4, 0.9)),
    "Noise 2": (DualBaggingWrapper(tree(), noise=2), (13.3, 13.1, 0.2)),
}


def parts(model) -> list[float]:
    found = bias_variance(model, friedman1())
    return [found.error, found.bias2 + found.noise, found.variance]


def beside_published(first: str, last: str) -> Table:
    yield [
        "Model",
        "Error",
        "published",
        "gap",
        "Bias² + noise",
        "published",
        "Variance",
        "published",
    ]
    names = list(MODELS)
    for name in names[names.index(first) : names.index(last) + 1]:
        model, published = MODELS[name]
        ours = parts(model)
        cells = [f"{value:.1f}" for pair in zip(ours, published, strict=True) for value in pair]
        yield [name, *cells[:2], f"{ours[0] / published[0] - 1:+.1%}", *cells[2:]]


def methods() -> Table:
    return beside_published("Linear regression", "MLP (10, 10), stopped early")


def trees() -> Table:
    return beside_published("No test", "Full tree, 25 bagged")


def dual() -> Table:
    return beside_published("Noise 0", "Noise 2")


def classes() -> Table:
    quarter_disc = SyntheticClassification(lambda X: np.square(X).sum(axis=1) < 2 / np.pi, inputs=2)
    yield ["Noise", "Error rate", "published", "Brier score", "Bias²", "Variance"]
    for noise, published in ((0, "3.7%"), (0.3, "1.4%"), (1.5, "4.6%"), ("auto", "")):
        model = DualBaggingWrapper(CrispTreeClassifier(pruning=None), noise=noise)
        found = bias_variance(model, quarter_disc)
        scores = (f"{value:.3f}" for value in (found.error, found.bias2, found.variance))
        yield [str(noise), f"{found.error_rate:.1%}", published, *scores]


def sources() -> Table:
    yield ["Tree", "Variance", "Thresholds", "Structure", "Leaf values"]
    yield ["Published", "", "60%", "10%", "30%"]
    for name in ("3 tests", "Pruned tree", "Full tree"):
        found = variance_sources(MODELS[name][0], friedman1())
        shares = (f"{found[part]:.0%}" for part in ("thresholds", "structure", "leaves"))
        yield [name, f"{found.variance:.1f}", *shares]


def thresholds() -> Table:
    problems = (
        friedman1(),
        SyntheticRegression(lambda X: 4 * expit(20 * (X[:, 0] - 0.3))),
        SyntheticRegression(lambda X: 2 * (X[:, 0] > 0.3)),
    )
    yield ["Threshold", "Friedman #1", "Soft step", "Sharp step", "Pruned tree's error", "variance"]
    plain = None
    for name in ("best", "smoothed", "bootstrap", "fuzzy"):
        if name == "fuzzy":
            stump, accuracy = FuzzyTreeRegressor(max_leaf_nodes=2, pruning=None), ["", ""]
        else:
            stump, found = tree(1, threshold=name), parts(CrispTreeRegressor(threshold=name))
            accuracy = [f"{found[0]:.1f}", f"{found[2]:.1f}"]
        spreads = np.array([threshold_spread(stump, problem).std for problem in problems])
        plain = spreads if plain is None else plain
        ratios = np.square(spreads / plain)
        cells = (f"{std:.4f} ({ratio:.2f})" for std, ratio in zip(spreads, ratios, strict=True))
        yield [name, *cells, *accuracy]


def fuzzy() -> Table:
    stages = {
        "Grown by local scores": {
            "split_score": "local",
            "refit": False,
            "pruning": None,
            "backfit": False,
        },
        "and refitted": {"refit": True},
        "and pruned by cross-validation": {"pruning": "cv"},
        "and backfitted: the talk's method": {"backfit": True},
        "with global scores": {"split_score": "global"},
        "and sized by the criterion: the default": {"pruning": "criterion"},
        "as a sum of up to 8 trees": {"max_trees": 8},
    }
    yield ["Fuzzy tree", "Error", "Bias² + noise", "Variance"]
    options = {}
    for name, change in stages.items():
        options |= change
        yield [name, *(f"{value:.2f}" for value in parts(FuzzyTreeRegressor(**options)))]


def markdown(table: Table) -> str:
    heading, *rows = table
    lines = [heading, ["---"] + ["---:"] * (len(heading) - 1), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def write_into_page(name: str, text: str) -> None:
    """Replace the table that follows the comment ``<!-- name -->``."""
    marker = f"<!-- {name} -->\n"
    page = PAGE.read_text(encoding="utf-8")
    page, n_found = re.subn(rf"{marker}(\|.*\n)*", lambda _: marker + text, page)
    if n_found != 1:
        raise SystemExit(f"{PAGE} must hold {marker.strip()} once.")
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    tables = {t.__name__: t for t in (methods, trees, dual, classes, sources, thresholds, fuzzy)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=f"any of: {', '.join(tables)}")
    parser.add_argument("--write", action="store_true", help=f"update {PAGE.name}")
    arguments = parser.parse_args()
    # The perceptrons stop at their limit of steps on purpose.
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        for chosen in arguments.tables or tables:
            print(text := markdown(tables[chosen]()), flush=True)
            if arguments.write:
                write_into_page(chosen, text)
