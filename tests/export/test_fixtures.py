"""Model files from earlier releases must keep their predictions.

Run this file to write the fixtures that the current format version still lacks.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

import softwood
from softwood import explain
from softwood.export import load, save
from softwood.export.model_file.migration import FORMAT_VERSION
from softwood.export.model_file.values import ESTIMATORS

FOLDER = Path(__file__).with_name("fixtures")
CURRENT = FOLDER / f"v{FORMAT_VERSION}"
LEVELS = [0.05, 0.5, 0.95]
SMALL = {
    "max_leaf_nodes": 6,
    "estimator__max_leaf_nodes": 6,
    "n_estimators": 2,
    "max_rounds": 3,
    "noise": 0.2,
}
# Beside each estimator at its defaults: state that only other parameters leave.
VARIANTS = {
    "FuzzyTreeRegressor-poisson": {
        "criterion": "poisson",
        "max_trees": 2,
        "monotonic_cst": {"size": 1},
        "interaction_cst": [{"size", "town"}],
    },
    "FuzzyAdditiveRegressor-poisson": {
        "criterion": "poisson",
        "monotonic_cst": {"size": 1},
        "special_codes": {"size": [0, 50]},
    },
}


def table(rows):
    """Fixed for good, and free of random numbers, whose streams may change."""
    grades = ["poor", "fair", "good"]
    return pd.DataFrame(
        {
            "size": np.where(rows % 11 == 3, np.nan, rows * 37 % 101 / 2),
            "town": np.array(["Ames", "Boone", "Colo", None], dtype=object)[rows % 7 % 4],
            "grade": pd.Categorical.from_codes(rows % 5 % 3, grades, ordered=True),
            "pool": rows % 3 == 0,
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rows * 53 % 365, "D"),
        }
    )


ROWS = table(np.arange(200, 212)).replace({"town": {"Colo": "Dike"}})


def outputs(model):
    return model.predict_proba(ROWS) if is_classifier(model) else model.predict(ROWS)


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("v*/*.model.json")), ids=lambda p: f"{p.parent.name}/{p.name}"
)
def test_an_earlier_file_predicts_as_it_did(path):
    expected = json.loads(path.with_name(path.name.replace(".model", ".outputs")).read_text())
    model = load(path)
    np.testing.assert_allclose(outputs(model), expected, rtol=1e-9, atol=1e-12)
    assert explain(model, ROWS).contributions.any()


def test_every_estimator_can_be_loaded_and_has_a_fixture():
    public = {name for name in softwood.__all__ if hasattr(getattr(softwood, name), "fit")}
    assert public <= set(ESTIMATORS)
    assert {path.name.split(".")[0] for path in CURRENT.glob("*.model.json")} >= set(ESTIMATORS)


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("v*/*.quantiles.json")), ids=lambda p: f"{p.parent.name}/{p.name}"
)
def test_an_earlier_file_gives_the_quantiles_that_it_did(path):
    model = load(path.with_name(path.name.replace(".quantiles", ".model")))
    expected = json.loads(path.read_text())
    np.testing.assert_allclose(model.predict_quantiles(ROWS, LEVELS), expected, rtol=1e-9)


def small_model(name, parameters):
    inner = [ESTIMATORS["CrispTreeRegressor"]()] if name == "DualBaggingWrapper" else []
    model = ESTIMATORS[name](*inner, **parameters)
    model.set_params(**{key: SMALL[key] for key in SMALL.keys() & model.get_params()})
    X = table(np.arange(200))
    y = (
        X["size"].fillna(60) / 9
        + 3 * (X["town"] == "Boone")
        + 2 * X["pool"] * (X["grade"] > "poor")
    )
    y += X["sold"].dt.month / 6
    return model.fit(X, pd.qcut(y, 3, ["low", "mid", "top"]) if is_classifier(model) else y)


def write_missing_fixtures():
    CURRENT.mkdir(parents=True, exist_ok=True)
    for stem, parameters in ({name: {} for name in ESTIMATORS} | VARIANTS).items():
        path = CURRENT / f"{stem}.model.json"
        if path.exists():
            continue
        model = small_model(stem.partition("-")[0], parameters)
        save(model, path)
        (CURRENT / f"{stem}.outputs.json").write_text(f"{outputs(model).tolist()}\n")
        if hasattr(model, "noise_model_"):
            quantiles = model.predict_quantiles(ROWS, LEVELS)
            (CURRENT / f"{stem}.quantiles.json").write_text(f"{quantiles.tolist()}\n")


if __name__ == "__main__":
    write_missing_fixtures()
