import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import make_friedman1
from sklearn.metrics import mean_squared_error

from softwood import FuzzyTreeClassifier, FuzzyTreeRegressor
from tests.sample_fits import for_seeds

MODELS = {
    "tree": FuzzyTreeRegressor(),
    "sum": FuzzyTreeRegressor(max_trees=None),
    "unpruned": FuzzyTreeRegressor(pruning=None),
    "local means": FuzzyTreeRegressor(refit=False),
    "poisson": FuzzyTreeRegressor(criterion="poisson"),
    "quantile": FuzzyTreeRegressor(criterion="quantile", quantile=0.8, max_trees=None),
    "classes": FuzzyTreeClassifier(max_trees=None),
    "probabilities": FuzzyTreeClassifier(criterion="squared_error"),
}


def table(generator, n_rows, labels="abc"):
    X = pd.DataFrame(generator.normal(size=(n_rows, 3)), columns=["up", "down", "free"])
    X["label"] = generator.choice(list(labels), n_rows)
    return X.mask(generator.random(X.shape) < 0.1)


@pytest.mark.parametrize("name", MODELS)
@for_seeds(2)
def test_a_monotonic_constraint_holds_for_every_input(name, seed):
    generator = np.random.default_rng(seed)
    X = table(generator, 500)
    up, down, free = X.iloc[:, :3].fillna(0).to_numpy().T
    # The truth breaks both constraints in places.
    y = 4 * expit(up + 2 * np.sin(3 * up) - down * (1 + 2 * free) + (X.label == "a").to_numpy())
    model = MODELS[name].set_params(max_leaf_nodes=16, monotonic_cst={"up": 1, "down": -1})
    has_classes = hasattr(model, "predict_proba")
    model.fit(X, y > 2 if has_classes else y)
    new = table(generator, 200, labels="abcz")
    for column, sign in model.monotonic_cst.items():
        grid = new.loc[new.index.repeat(40)].assign(
            **{column: np.tile(np.linspace(-4, 4, 40), 200)}
        )
        predicted = model.predict_proba(grid)[:, 1] if has_classes else model.predict(grid)
        steps = sign * np.diff(predicted.reshape(200, 40))
        assert steps.min() > -1e-12
        assert column == "down" or steps.max() > 0


def test_a_true_constraint_costs_a_sum_little():
    (X, y), (new, truth) = (make_friedman1(1000, noise=1, random_state=seed) for seed in (0, 1))
    free, constrained = (
        mean_squared_error(
            truth, FuzzyTreeRegressor(max_trees=None, monotonic_cst=c).fit(X, y).predict(new)
        )
        for c in (None, [0, 0, 0, 1, 1, 0, 0, 0, 0, 0])
    )
    assert constrained < 1.05 * free


def columns_on_paths(tree):
    for node in tree.leaves:
        columns = set()
        while (node := tree.parent[node]) >= 0:
            columns.add(int(tree.column[node]))
        yield columns


@pytest.mark.parametrize("max_trees", [1, None])
@pytest.mark.parametrize(
    ("constraint", "is_allowed"),
    [
        ("no_interactions", lambda path: len(path) == 1),
        ("pairwise", lambda path: len(path) <= 2),
        ([[0, 1], [1, 2]], lambda path: path <= {0, 1} or path <= {1, 2} or path <= {3, 4}),
    ],
)
def test_only_allowed_columns_share_a_path(max_trees, constraint, is_allowed):
    X = np.random.default_rng(0).random((1000, 5))
    y = 8 * X[:, :4].prod(axis=1) + ((X[:, 0] > 0.5) ^ (X[:, 4] > 0.5))
    tree = FuzzyTreeRegressor(max_trees=max_trees, interaction_cst=constraint).fit(X, y).tree_
    assert len(tree.splits)
    assert all(map(is_allowed, columns_on_paths(tree)))


def test_the_trees_of_a_sum_come_in_order_of_importance():
    generator = np.random.default_rng(0)
    X = generator.random((1000, 3))
    model = FuzzyTreeRegressor(max_trees=None, max_depth=1).fit(X, (X > 0.5) @ [1, 3, 2])
    assert model.tree_.column[model.tree_.roots].tolist() == [1, 2, 0]
