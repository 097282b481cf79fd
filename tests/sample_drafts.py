"""Random drafts of fuzzy trees on random rows, for testing each stage alone."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from softwood.core.columns import Columns
from softwood.core.losses import SquaredError, log_loss_of
from softwood.data.dataset import Dataset
from softwood.fuzzy.draft import NEW_ROOT, Draft, Graft, grafted
from softwood.fuzzy.flow import Flow
from softwood.fuzzy.prior import Prior
from softwood.fuzzy.sample import prepare
from softwood.fuzzy.settings import REGRESSION

TASKS = {"one output": (1, 0), "two outputs": (2, 0), "two classes": (1, 2), "four classes": (1, 4)}


def for_seeds(test):
    seeded = given(seed=st.integers(0, 10_000))(test)
    return settings(max_examples=12, derandomize=True, deadline=None, database=None)(seeded)


def random_data(seed, task="one output", n_rows=150):
    generator, (n_outputs, n_classes) = np.random.default_rng(seed), TASKS[task]
    X = generator.normal(size=(n_rows, 4))
    y = np.sin(2 * X[:, :n_outputs]) + X[:, 2:3] * X[:, 3:] + generator.normal(0, 0.3, (n_rows, 1))
    if n_classes:
        y = np.quantile(y, np.arange(1, n_classes) / n_classes).searchsorted(y[:, 0])
    columns, values = Columns.learn(X)
    return Dataset(values, y, generator.integers(1, 4, n_rows) * 1.0, columns, n_classes)


def random_fit(seed, task="one output", n_tests=6, n_rows=150, sums=False):
    """A flow and its prior."""
    generator, data = np.random.default_rng(seed), random_data(seed, task, n_rows)
    sample, _ = prepare(data, log_loss_of(data) if data.n_classes else SquaredError.of(data))
    draft = Draft.single_leaf(np.zeros(len(sample.target)))
    for index in range(n_tests):
        starts_tree = sums and index == 2
        node = NEW_ROOT if starts_tree else int(generator.integers(2 * draft.shape.n_tests + 1))
        value, other = generator.normal(0, 0.5, (2, len(sample.target)))
        ramp = generator.uniform(-1, -0.1), generator.uniform(0.9, 2)
        is_right, other = bool(generator.integers(2)), other if starts_tree else None
        graft = Graft(node, generator.integers(4), *ramp, None, 0.0, value, is_right, other)
        draft = grafted(draft, [graft])
    flow = Flow(draft, sample)
    return flow, Prior.at(flow, REGRESSION, ridge=0.7)
