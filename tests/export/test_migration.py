"""A format 1 file opens whole, as a model of today."""

import json
from pathlib import Path

import numpy as np
import pytest

from softwood import load, refit, save
from tests.export.test_fixtures import ROWS, outputs, table

FORMAT_1 = Path(__file__).with_name("fixtures") / "v1"
format_1_files = pytest.mark.parametrize(
    "path", sorted(FORMAT_1.glob("*.model.json")), ids=lambda path: path.name.split(".")[0]
)
# What release 0.1.0 gave for ROWS.
FORMAT_1_STDS = [
    *(0.67005489, 0.71728859, 0.67691364, 0.65639409, 0.67205905, 0.66376567),
    *(0.66412222, 0.71199518, 0.66685138, 0.66032700, 0.67831349, 0.65738490),
]


@format_1_files
def test_nothing_in_the_file_is_lost(path):
    written = json.loads(path.read_text())["model"]
    model = load(path)
    assert vars(model).keys() >= written["attributes"].keys()
    plain = {k: v for k, v in written["parameters"].items() if not isinstance(v, dict)}
    assert model.get_params().items() >= plain.items()


@format_1_files
def test_new_parameters_describe_the_old_fit(path):
    written = json.loads(path.read_text())["model"]["parameters"]
    added = {k: v for k, v in load(path).get_params(deep=False).items() if k not in written}
    # `power` and `quantile` do nothing under the squared error.
    for unused in ("power", "quantile"):
        added.pop(unused, None)
    limits = {name: value for name, value in added.items() if value is not None}
    assert limits.items() <= {
        ("max_overlap", 1.0),
        ("criterion", "squared_error"),
        ("min_samples_leaf", 1),
        ("max_rounds", 0),
    }


@format_1_files
def test_a_migrated_model_is_saved_in_the_current_format(path, tmp_path):
    save(load(path), tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text())["version"] == 3
    np.testing.assert_array_equal(outputs(load(tmp_path / "again.json")), outputs(load(path)))


def test_a_regressor_keeps_its_deviations_and_is_converted_only_once(tmp_path):
    model = load(FORMAT_1 / "FuzzyTreeRegressor.model.json")
    save(model, tmp_path / "again.json")
    for found in (model, load(tmp_path / "again.json")):
        predictions, stds = found.predict(ROWS, return_std=True)
        np.testing.assert_allclose(predictions, model.predict(ROWS))
        np.testing.assert_allclose(stds, FORMAT_1_STDS, 1e-7)


def test_a_wrapped_regressor_is_converted_too(tmp_path):
    inner = json.loads((FORMAT_1 / "FuzzyTreeRegressor.model.json").read_text())["model"]
    document = json.loads((FORMAT_1 / "DualBaggingWrapper.model.json").read_text())
    del document["checksum"]
    document["model"]["parameters"]["estimator"] = {"type": "frozen", "estimator": inner}
    document["model"]["attributes"]["estimator_"] = inner
    (tmp_path / "wrapper.json").write_text(json.dumps(document))
    wrapper = load(tmp_path / "wrapper.json")
    for found in (wrapper.estimator.estimator, wrapper.estimator_):
        np.testing.assert_allclose(found.predict(ROWS, return_std=True)[1], FORMAT_1_STDS, 1e-7)


@pytest.mark.parametrize("name", ["tree_", "noise_std_", "covariance_root_"])
@pytest.mark.parametrize("value", ["absent", None, 2.0, [1.0]])
def test_damage_that_a_step_meets_is_reported_as_damage(tmp_path, name, value):
    document = json.loads((FORMAT_1 / "FuzzyTreeRegressor.model.json").read_text())
    del document["checksum"]
    document["model"]["attributes"][name] = value
    if value == "absent":
        del document["model"]["attributes"][name]
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="is damaged"):
        load(tmp_path / "model.json")


def test_a_label_that_reads_any_other_does_not_take_in_new_labels(tmp_path):
    path = FORMAT_1 / "FuzzyTreeRegressor.model.json"
    document = json.loads(path.read_text().replace('"Colo"', '"(any other)"'))
    del document["checksum"]
    (tmp_path / "model.json").write_text(json.dumps(document))
    renamed, model = load(tmp_path / "model.json"), load(path)
    for label, was in [("(any other)", "Colo"), ("Dike", "Dike")]:
        found = renamed.predict(ROWS.assign(town=label))
        np.testing.assert_array_equal(found, model.predict(ROWS.assign(town=was)))


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_old_classifier_gains_intervals_by_a_refit(version):
    model = load(FORMAT_1.with_name(version) / "FuzzyTreeClassifier.model.json")
    with pytest.raises(ValueError, match="holds no intervals"):
        model.predict_proba_interval(ROWS)
    X = table(np.arange(200))
    y = model.predict(X)
    y[: len(model.classes_)] = model.classes_
    model = refit(model, X, y)
    low, high = model.predict_proba_interval(ROWS).transpose(2, 0, 1)
    assert (low <= outputs(model)).all()
    assert (outputs(model) <= high).all()
    assert (low < high).all()
