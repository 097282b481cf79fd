"""Random working trees on random rows, for testing each stage of a fuzzy fit alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from softwood.core.losses import SquaredError
from softwood.data.dataset import Dataset
from softwood.data.learning import learn_columns
from softwood.estimators.criteria import classification_loss
from softwood.fuzzy.constraints import Constraints
from softwood.fuzzy.passes import ForwardPass
from softwood.fuzzy.sample import prepare
from softwood.fuzzy.settings import REGRESSION_TREE
from softwood.fuzzy.state import State
from softwood.fuzzy.tree import NEW_ROOT, Splits, WorkingTree

TASKS = {"one output": (1, 0), "two outputs": (2, 0), "two classes": (1, 2), "four classes": (1, 4)}
N_NUMBERS = 4


def for_seeds(n_examples):
    def decorate(test):
        seeded = given(seed=st.integers(0, 10_000))(test)
        return settings(max_examples=n_examples, derandomize=True, deadline=None, database=None)(
            seeded
        )

    return decorate


def random_sample(seed, task="one output", n_rows=150):
    """Four columns of numbers and one of five labels, with uneven weights."""
    generator, (n_outputs, n_classes) = np.random.default_rng(seed), TASKS[task]
    X, codes = generator.normal(size=(n_rows, N_NUMBERS)), generator.integers(5, size=n_rows)
    y = np.sin(2 * X[:, :n_outputs]) + X[:, 2:3] * X[:, 3:] + codes[:, None] / 3
    y += generator.normal(0, 0.3, (n_rows, 1))
    if n_classes:
        y = np.quantile(y, np.arange(1, n_classes) / n_classes).searchsorted(y[:, 0])
    table = pd.DataFrame(X, columns=list("wxyz")).assign(label=np.array(list("abcde"))[codes])
    columns, values = learn_columns(table)
    data = Dataset(values, y, generator.uniform(1, 3, n_rows), columns, n_classes)
    make_loss = classification_loss("log_loss", n_classes) if n_classes else SquaredError.of
    return prepare(data.counted(), make_loss)[0]


def random_state(seed, task="one output", n_splits=5, n_trees=1, constraints=None, **changes):
    generator, sample = np.random.default_rng(seed), random_sample(seed, task)
    tree = WorkingTree.single_leaf(np.zeros(len(sample.target)))
    for index in range(n_splits):
        node = index + int(generator.integers(tree.topology.n_leaves))
        split = Splits.on(generator.integers(N_NUMBERS, size=1))
        split.start[0], split.width[0] = generator.uniform(-0.3, -0.1), generator.uniform(0.3, 0.6)
        values = generator.normal(0, 0.5, (1, 2, len(sample.target)))
        tree = tree.split([NEW_ROOT if 0 < index < n_trees else node], split, values)
    chosen = replace(REGRESSION_TREE, ridge=0.7, **changes)
    return State.of(ForwardPass(tree, sample), chosen, constraints or Constraints())


def assert_every_path_can_happen(tree):
    """Some number takes every branch of a path wholly. Returns how often a path reuses a column."""
    n_reused, waiting = 0, [(root, {}) for root in tree.roots]
    while waiting:
        node, flat_parts = waiting.pop()
        assert all(low <= high + 1e-9 * abs(high) for low, high in flat_parts.values())
        column, (left, right) = tree.column[node], tree.children[node]
        if column < 0:
            continue
        if tree.is_categorical[node] or tree.position[node] == np.inf:
            waiting += [(left, flat_parts), (right, flat_parts)]
            continue
        n_reused += column in flat_parts
        low, high = flat_parts.get(column, (-np.inf, np.inf))
        start, end = tree.position[node] + tree.width[node] * np.array([-0.5, 0.5])
        waiting.append((left, flat_parts | {column: (low, min(high, start))}))
        waiting.append((right, flat_parts | {column: (max(low, end), high)}))
    return n_reused


def loans(n_rows=4000):
    """A table with two special codes of income, -9 and 50, and the true log-odds of its rows."""
    r = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income": np.choose(
                r.choice(3, n_rows, p=[0.8, 0.1, 0.1]), [r.random(n_rows) * 100, -9, 50]
            ),
            "years": r.integers(0, 31, n_rows).astype(float),
            "home": r.choice(["own", "rent", "other", None], n_rows, p=[0.5, 0.3, 0.1, 0.1]),
            "debt": np.where(r.random(n_rows) < 0.1, np.nan, r.random(n_rows)),
            "noise": r.random(n_rows),
        }
    )
    of_income = np.select([X.income == -9, X.income == 50], [-1, 2], 1 - X.income / 50)
    of_debt = X.debt.fillna(1) * (1 + 2 * (X.home == "rent"))
    return X, (of_income + of_debt + np.exp(-X.years / 5) * 2 - 2).to_numpy()
