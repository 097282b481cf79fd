import numpy as np
import pytest

from softwood import FuzzyTreeClassifier, FuzzyTreeRegressor


@pytest.fixture(params=[1, None], ids=["tree", "sum"])
def max_trees(request):
    return request.param


@pytest.fixture
def regressor(max_trees):
    return FuzzyTreeRegressor(max_trees=max_trees)


@pytest.fixture
def classifier(max_trees):
    return FuzzyTreeClassifier(max_trees=max_trees)


@pytest.fixture
def r():
    return np.random.default_rng(0)
