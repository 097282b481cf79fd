import numpy as np
import pandas as pd
import pytest
from sklearn import compose, ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from softwood.estimators.dual_bagging import DualBaggingWrapper

ROWS = np.arange(120)
X = pd.DataFrame({"size": ROWS / 7, "code": ROWS % 5, "age": ROWS % 11})
Y = ROWS % 5 % 2


def encoder(*steps, column="code"):
    encode = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"))
    return compose.make_column_transformer((encode, [column]), remainder=StandardScaler())


ONE_HOT = make_pipeline(encoder(), Ridge())
MODELS = {
    "search": GridSearchCV(ONE_HOT, {"ridge__alpha": [0.1, 1]}),
    "target": compose.TransformedTargetRegressor(ONE_HOT),
    "both": GridSearchCV(compose.TransformedTargetRegressor(ONE_HOT), {}),
    "voting": ensemble.VotingRegressor([("plain", Ridge()), ("coded", ONE_HOT)]),
    "bagging": ensemble.BaggingRegressor(make_pipeline(encoder(column=1), Ridge()), 2),
    "one against the rest": OneVsRestClassifier(make_pipeline(encoder(), LogisticRegression())),
    "calibrated": CalibratedClassifierCV(make_pipeline(encoder(), LogisticRegression()), cv=2),
    "union": make_pipeline(make_union(encoder()), Ridge()),
    "imputed first": make_pipeline(SimpleImputer(), encoder(column=1), Ridge()),
    "imputed within": make_pipeline(encoder(SimpleImputer()), Ridge()),
}


@pytest.mark.parametrize("name", MODELS)
def test_codes_that_an_encoder_reads_are_not_perturbed_however_deep_it_lies(name):
    wrapper = DualBaggingWrapper(MODELS[name], noise=0.5, n_draws=8).fit(X, Y)
    assert (wrapper.scales_ > 0).tolist() == [True, False, True]
    assert wrapper.score(X, Y) == pytest.approx(wrapper.estimator_.score(X, Y))
