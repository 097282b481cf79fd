"""Models with a chosen or a random tree, for tests that must not depend on what fitting finds."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from hypothesis import settings
from hypothesis import strategies as st

from softwood.core.links import LINKS
from softwood.core.tree import LEAF, Tree
from softwood.data.learning import learn_columns
from softwood.data.tables import as_table
from softwood.estimators.base import TreeClassifier, TreeRegressor

AWKWARD = ['say "hi"', "it's; DROP TABLE t; --", "$x^{$", "<b>&amp;", "two\nlines", "Ωμέγα, ж"]
SEEDS = st.integers(0, 2**32 - 1)


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None, database=None)


@dataclass
class Split:
    """A test on the column of that index. A child is a Split, or a leaf's value or values."""

    column: int
    left: object
    right: object
    position: float = 0.0
    width: float = 0.0
    missing: float = 0.5
    levels: dict = field(default_factory=dict)
    right_weight: float = 0.5


def build_tree(*roots, link="identity", noise=None):
    nodes, weight = list(roots), [1.0] * len(roots)
    children = []
    for index, node in enumerate(nodes):
        if isinstance(node, Split):
            children.append((len(nodes), len(nodes) + 1))
            nodes += [node.left, node.right]
            weight += [weight[index] * (1 - node.right_weight), weight[index] * node.right_weight]
        else:
            children.append((LEAF, LEAF))
    value = [None] * len(nodes)
    for index, node in reversed(list(enumerate(nodes))):
        if isinstance(node, Split):
            left, right = (value[child] for child in children[index])
            value[index] = left + node.right_weight * (right - left)
        else:
            value[index] = np.atleast_1d(node).astype(float)
    tests = [n if isinstance(n, Split) else Split(LEAF, 0, 0, missing=0.0) for n in nodes]
    listed = [pair for test in tests for pair in sorted(test.levels.items())]
    return Tree(
        children=np.array(children),
        column=np.array([test.column for test in tests]),
        position=np.array([test.position for test in tests], dtype=float),
        width=np.array([test.width for test in tests], dtype=float),
        missing_share=np.array([test.missing for test in tests], dtype=float),
        level_offsets=np.cumsum([0, *(len(test.levels) for test in tests)]),
        level_codes=np.array([code for code, _ in listed], dtype=np.int64),
        level_shares=np.array([share for _, share in listed], dtype=float),
        value=np.array(value),
        weight=np.array(weight),
        gain=np.array([w * (test.column != LEAF) for test, w in zip(tests, weight, strict=True)]),
        link=LINKS[link],
        noise=noise,
    )


def model_of(X, *roots, classes=None, link="identity", noise=None, model=None):
    """An estimator that looks as if fitting on `X` had found these trees."""
    if model is None:
        model = TreeRegressor() if classes is None else TreeClassifier()
    model.columns_, _ = learn_columns(as_table(X))
    model.tree_ = build_tree(*roots, link=link, noise=noise)
    model.n_features_in_ = X.shape[1]
    if hasattr(X, "columns"):
        model.feature_names_in_ = np.array(X.columns, dtype=object)
    if classes is None:
        model.n_outputs_ = model.tree_.value.shape[1]
    else:
        model.classes_ = np.array(classes)
    return model


def chain(depth, width=0.0, n_columns=1):
    """A staircase: test i is at i + 1/2, and its left leaf is worth i."""
    node = float(depth)
    for i in reversed(range(depth)):
        share = (depth - i) / (depth - i + 1)
        node = Split(i % n_columns, float(i), node, i + 0.5, width, share, right_weight=share)
    return node


def mixed_table(n_rows=40, seed=0):
    """One column of each kind, most of them with gaps."""
    rng = np.random.default_rng(seed)
    grades = ["poor", "fair", "good", "great"]
    table = pd.DataFrame(
        {
            "size": rng.normal(50, 20, n_rows),
            "town": pd.Series(np.resize(["Ames", "Boone", "Colo", "Dike"], n_rows), dtype=object),
            "grade": pd.Categorical(rng.choice(grades, n_rows), grades, ordered=True),
            "pool": pd.array(rng.random(n_rows) < 0.5, dtype="boolean"),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n_rows), "D"),
            "rooms": rng.integers(1, 9, n_rows),
        }
    )
    gaps = rng.random(table.shape) < 0.12
    gaps[:4], gaps[:, -1] = False, False
    return table.mask(gaps)


def random_model(X, seed, *, crisp=False, noise=None, model=None):
    """One to three random trees over all kinds of test, with a random task and link."""
    rng = np.random.default_rng(seed)
    columns, _ = learn_columns(as_table(X))
    link, n_outputs, classes = [
        ("identity", 1, None),
        ("identity", 2, None),
        ("identity", 2, ["no", "yes"]),
        ("identity", 3, [2, 5, 9]),
        ("logistic", 1, [False, True]),
        ("softmax", 3, ["a", "b", "c"]),
    ][rng.integers(6)]

    def share():
        return float(rng.choice([0, 1] if crisp or noise else [0, 1, rng.random(), rng.random()]))

    def leaf():
        if classes and link == "identity":
            return rng.dirichlet(np.ones(n_outputs)) / n_trees
        return rng.normal(size=n_outputs)

    def split(left, right):
        index = int(rng.integers(len(columns)))
        node = Split(index, left, right, missing=share(), right_weight=rng.uniform(0.05, 0.95))
        column = columns[index]
        if column.kind == "category":
            listed = rng.permutation(len(column.labels))[: rng.integers(1, len(column.labels) + 1)]
            node.levels = {int(code): share() for code in listed}
        elif rng.random() < 0.1:
            node.position, node.missing = np.inf, 1.0
        else:
            low, high = column.quantiles[0], column.quantiles[-1]
            node.position = rng.uniform(low, high)
            softness = 0.5 * (column.n_distinct > 2) if noise else share() * (not crisp)
            node.width = (high - low) * softness
        return node

    n_trees, roots = rng.choice([1, 1, 2, 3]), []
    for _ in range(n_trees):
        parts = [leaf() for _ in range(rng.integers(1, 10))]
        while len(parts) > 1:
            rng.shuffle(parts)
            parts.append(split(parts.pop(), parts.pop()))
        roots += parts
    model = model and model(classes is not None)
    return model_of(X, *roots, classes=classes, link=link, noise=noise, model=model)
