"""The models that softwood is compared with, each ready for a raw DataFrame and on one thread."""

import numpy as np
import pandas as pd
from sklearn import dummy, ensemble, linear_model, tree
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def one_hot(X: pd.DataFrame) -> np.ndarray:
    """Expand category columns. Done before the clock starts, which favours the peers."""
    return pd.get_dummies(X).to_numpy(dtype=np.float64)


def brier_score(model, X, y) -> float:
    """Summed over the classes, also when there are two."""
    return np.square(model.predict_proba(X) - (y[:, None] == model.classes_)).sum(axis=1).mean()


def constant(task: str):
    return dummy.DummyRegressor() if task == "regression" else dummy.DummyClassifier()


def forest(task: str):
    kind = (
        ensemble.RandomForestRegressor if task == "regression" else ensemble.RandomForestClassifier
    )
    return kind(random_state=0)


def boosting(task: str):
    if task == "regression":
        return ensemble.HistGradientBoostingRegressor(random_state=0)
    return ensemble.HistGradientBoostingClassifier(random_state=0)


def pruned_tree(task: str):
    regression = task == "regression"
    kind = tree.DecisionTreeRegressor if regression else tree.DecisionTreeClassifier
    return GridSearchCV(
        kind(random_state=0, min_samples_leaf=5),
        {"max_leaf_nodes": [4, 8, 16, 32, 64, 128, 256]},
        scoring="neg_mean_squared_error" if regression else lambda *scored: -brier_score(*scored),
        cv=3,
    )


def linear(task: str):
    if task == "regression":
        model = linear_model.RidgeCV(np.logspace(-3, 3, 13))
    else:
        model = linear_model.LogisticRegression(max_iter=1000)
    return make_pipeline(SimpleImputer(), StandardScaler(), model)


def catboost(task: str):
    import catboost

    kind = catboost.CatBoostRegressor if task == "regression" else catboost.CatBoostClassifier
    return kind(thread_count=1, verbose=0, allow_writing_files=False)


def lightgbm(task: str):
    import lightgbm

    kind = lightgbm.LGBMRegressor if task == "regression" else lightgbm.LGBMClassifier
    return kind(n_jobs=1, verbose=-1, random_state=0)


def ebm(task: str, **parameters):
    from interpret import glassbox

    if task == "regression":
        return glassbox.ExplainableBoostingRegressor(n_jobs=1, **parameters)
    return glassbox.ExplainableBoostingClassifier(n_jobs=1, **parameters)
