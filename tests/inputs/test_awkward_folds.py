"""Splitters and lists of folds, through every estimator that cross-validates."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from softwood import (
    CrispTreeClassifier,
    CrispTreeRegressor,
    DualBaggingWrapper,
    FuzzyTreeClassifier,
    FuzzyTreeRegressor,
)
from tests.sample_models import X, Y

BUILDERS = {
    "crisp regressor": lambda cv: CrispTreeRegressor(cv=cv),
    "crisp classifier": lambda cv: CrispTreeClassifier(cv=cv),
    "fuzzy regressor": lambda cv: FuzzyTreeRegressor(pruning="cv", cv=cv),
    "fuzzy classifier": lambda cv: FuzzyTreeClassifier(pruning="cv", cv=cv),
    "dual": lambda cv: DualBaggingWrapper(CrispTreeRegressor(pruning=None), cv=cv),
}
for_builders = pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)


class Recorder(KFold):
    def split(self, X, y=None, groups=None):
        self.table = X
        return super().split(X)


@for_builders
def test_a_generator_of_folds_serves_one_fit(build):
    model = build(KFold(2).split(X)).fit(X, Y)
    with pytest.raises(ValueError, match="`cv` gave no folds"):
        model.fit(X, Y)


@for_builders
def test_a_splitter_gets_the_users_table(build):
    table = pd.DataFrame(X, columns=list("abc")).assign(town=["Bern", "Oslo"] * 40)
    splitter = Recorder(2)
    build(splitter).fit(table, Y, np.arange(80) % 5)
    pd.testing.assert_frame_equal(splitter.table, table)
