"""One estimator of every kind, and a small problem that all of them can learn."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

from softwood import (
    CrispTreeClassifier,
    CrispTreeRegressor,
    DualBaggingWrapper,
    FuzzyAdditiveClassifier,
    FuzzyAdditiveRegressor,
    FuzzyForestClassifier,
    FuzzyForestRegressor,
    FuzzyTreeClassifier,
    FuzzyTreeRegressor,
)

MODELS = {
    "crisp regressor": CrispTreeRegressor(),
    "crisp classifier": CrispTreeClassifier(),
    "bootstrap regressor": CrispTreeRegressor(threshold="bootstrap", max_leaf_nodes=5),
    "smoothed classifier": CrispTreeClassifier(criterion="entropy", threshold="smoothed"),
    "dual regressor": DualBaggingWrapper(CrispTreeRegressor(pruning=None)),
    "dual classifier": DualBaggingWrapper(CrispTreeClassifier(pruning=None)),
    "fuzzy regressor": FuzzyTreeRegressor(),
    "fuzzy classifier": FuzzyTreeClassifier(),
    "additive regressor": FuzzyAdditiveRegressor(),
    "additive classifier": FuzzyAdditiveClassifier(),
    "forest regressor": FuzzyForestRegressor(n_estimators=2),
    "forest classifier": FuzzyForestClassifier(n_estimators=2),
}
REGRESSORS = [name for name in MODELS if "regressor" in name]
CLASSIFIERS = [name for name in MODELS if "classifier" in name]
SINGLE_TREES = [name for name in MODELS if name.split()[0] not in ("forest", "additive")]

_generator = np.random.default_rng(0)
X, NEW = np.split(_generator.integers(30, size=(200, 3)).astype(float), [80])
Y = np.digitize(X[:, 0] + X[:, 1] / 2 + _generator.normal(0, 4, 80), [17, 27])


def for_models(names=MODELS):
    """Run a test on each of the named estimators, which it must clone before it fits them."""
    return pytest.mark.parametrize("model", [MODELS[name] for name in names], ids=list(names))


def fitted(model, *arguments, **keywords):
    return clone(model).fit(*arguments, **keywords)


def outputs(model, rows):
    return model.predict_proba(rows) if is_classifier(model) else model.predict(rows)


def refitted(model, *arguments, on=NEW):
    return outputs(fitted(model, *arguments), on)
