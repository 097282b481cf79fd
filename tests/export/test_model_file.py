import json
import os
import pickle
from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils import Bunch

from softwood import (
    FuzzyAdditiveClassifier,
    FuzzyAdditiveRegressor,
    FuzzyForestClassifier,
    FuzzyForestRegressor,
    FuzzyTreeClassifier,
    FuzzyTreeRegressor,
    explain,
    export_text,
)
from softwood.core.tree import ReadOnlyArrays
from softwood.data.learning import learn_columns
from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor
from softwood.estimators.dual_bagging import DualBaggingWrapper
from softwood.export import load, save
from tests.sample_trees import (
    AWKWARD,
    SEEDS,
    Split,
    chain,
    examples,
    mixed_table,
    model_of,
    random_model,
)

TABLE = mixed_table(120)
ROWS = mixed_table(30, seed=1).replace({"town": {"Dike": "Elgin"}})
COLUMNS, _ = learn_columns(TABLE)
TARGET = TABLE["size"].fillna(90) / 10 + 3 * (TABLE["town"] == "Colo") + TABLE["rooms"] / 2
LABELS = np.array(["low", "mid", "top"])[np.digitize(TARGET, [7, 10])]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.json"


def reloaded(model, path):
    save(model, path)
    return load(path)


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def crisp(is_classifier):
    return CrispTreeClassifier() if is_classifier else CrispTreeRegressor()


def public(model):
    return {name: value for name, value in vars(model).items() if not name.startswith("_")}


def assert_same(found, original):
    if isinstance(original, np.generic):
        original = original.item()
    assert type(found) is type(original)
    if isinstance(original, ReadOnlyArrays):
        for field in fields(original):
            assert_same(getattr(found, field.name), getattr(original, field.name))
    elif isinstance(original, tuple):
        for pair in zip(found, original, strict=True):
            assert_same(*pair)
    elif hasattr(original, "get_params"):
        assert_same(public(found), public(original))
    elif isinstance(original, dict):
        assert found.keys() == original.keys()
        for key in original:
            assert_same(found[key], original[key])
    elif isinstance(original, np.ndarray):
        np.testing.assert_array_equal(found, original, strict=original.dtype.kind != "U")
    else:
        np.testing.assert_equal(found, original)


@given(seed=SEEDS, noise=st.sampled_from([None, "uniform"]))
@examples(30)
def test_save_then_load_is_exact(path, seed, noise):
    model = random_model(TABLE, seed, noise=noise, model=crisp)
    loaded = reloaded(model, path)
    assert_same(loaded, model)
    np.testing.assert_array_equal(outputs(loaded, ROWS), outputs(model, ROWS))


@pytest.mark.parametrize(
    "model",
    [
        FuzzyTreeRegressor(max_trees=3),
        FuzzyTreeRegressor(criterion="gamma", monotonic_cst={"size": 1}, interaction_cst=[{0, 1}]),
        FuzzyTreeClassifier(class_weight={"top": 2.5}),
        FuzzyTreeClassifier(criterion="squared_error", max_trees=2),
        FuzzyAdditiveRegressor(),
        FuzzyAdditiveClassifier(),
        FuzzyForestRegressor(oob_score=True, max_leaf_nodes=8),
        FuzzyForestClassifier(n_estimators=2, max_leaf_nodes=8),
        CrispTreeRegressor(cv=[(np.arange(60), np.arange(60, 120))]),
        CrispTreeClassifier(categorical_features=("rooms",)),
        DualBaggingWrapper(CrispTreeClassifier(pruning=None), cv=2),
        DualBaggingWrapper(FuzzyTreeRegressor(), noise=np.full(6, 0.1), n_draws=4),
        DualBaggingWrapper(FrozenEstimator(CrispTreeRegressor().fit(TABLE, TARGET)), noise=0.3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_fitted_models_keep_every_parameter_and_attribute(path, model):
    model.fit(TABLE, LABELS if hasattr(model, "predict_proba") else TARGET)
    loaded = reloaded(model, path)
    assert_same(loaded, model)
    np.testing.assert_array_equal(outputs(loaded, ROWS), outputs(model, ROWS))
    np.testing.assert_array_equal(loaded.predict(ROWS), model.predict(ROWS))


@pytest.mark.parametrize(
    "value",
    [
        np.array([[np.nan, -np.inf], [5e-324, -0.0]]),
        np.array([0.1], dtype=np.float32),
        np.array([2**64 - 1], dtype=np.uint64),
        np.array(["2024-01-01", "NaT"], dtype="M8[ns]"),
        np.array([*AWKWARD, 1, True], dtype=object),
        np.array(AWKWARD, dtype=np.dtypes.StringDType()),
        np.empty((0, 3)),
        np.float64("inf"),
        Bunch(sizes=np.arange(3), chosen=np.int64(1), type="array"),
        [{0, "size"}, set()],
        {1: (None, [0.5]), "type": "\ud800"},
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_attribute_of_the_closed_set_survives_in_strict_json(path, value):
    model = model_of(TABLE, 1.0, model=CrispTreeRegressor())
    model.extra_ = value
    assert_same(reloaded(model, path).extra_, value)
    json.loads(path.read_text("ascii"), parse_constant=pytest.fail)


def test_predictive_deviations_survive_and_are_checked(path):
    model = FuzzyTreeRegressor().fit(TABLE, np.column_stack([TARGET, TABLE["rooms"]]))
    found = reloaded(model, path).predict(ROWS, return_std=True)
    np.testing.assert_array_equal(found, model.predict(ROWS, return_std=True))
    path.write_text(path.read_text().replace("covariance_root_", "something_else_"))
    with pytest.raises(ValueError, match=r"damaged.*covariance_root_"):
        load(path)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifiers_covariance_is_checked(path, n_classes):
    model = FuzzyTreeClassifier(max_leaf_nodes=4).fit(
        TABLE, LABELS if n_classes == 3 else TARGET > 8
    )
    assert_same(reloaded(model, path), model)
    document = json.loads(path.read_text())
    del document["checksum"]
    document["model"]["attributes"]["covariance_root_"].update(shape=[1, 1, 1], data=[1.0])
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=r"damaged.*covariance_root_"):
        load(path)


def test_a_very_deep_tree(path):
    X = np.arange(5001.0)[:, None]
    loaded = reloaded(model_of(X, chain(5000), model=CrispTreeRegressor()), path)
    np.testing.assert_array_equal(loaded.predict(X[::500]), X[::500, 0])


def test_a_search_is_saved_as_its_best_estimator(path):
    search = GridSearchCV(CrispTreeRegressor(pruning=None), {"max_depth": [1, 3]}, cv=2)
    assert_same(reloaded(search.fit(TABLE, TARGET), path), search.best_estimator_)


@pytest.mark.parametrize("name", ["cv", "random_state"])
def test_a_parameter_that_is_not_data_returns_to_its_default(path, name):
    value = {"cv": KFold(2), "random_state": np.random.RandomState(0)}[name]
    model = CrispTreeRegressor(**{name: value}).fit(TABLE, TARGET)
    with pytest.warns(UserWarning, match=f"`{name}` is not saved"):
        loaded = reloaded(model, path)
    assert loaded.get_params() == CrispTreeRegressor().get_params()
    np.testing.assert_array_equal(loaded.predict(ROWS), model.predict(ROWS))


def test_what_a_file_cannot_hold_is_refused(tmp_path):
    class Subclass(CrispTreeRegressor):
        pass

    X = TABLE[["rooms"]]
    for model, name in [
        (Ridge(), "Ridge"),
        (DualBaggingWrapper(Ridge(), noise=0.1), "Ridge"),
        (Subclass(), "Subclass"),
    ]:
        with pytest.raises(TypeError, match=f"cannot hold a {name}"):
            save(clone(model).fit(X, TARGET), tmp_path / "model.json")
    with pytest.raises(NotFittedError):
        save(CrispTreeRegressor(), tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.json"
    save(model_of(TABLE, 1.0, model=CrispTreeRegressor()), path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        save(model_of(TABLE, 2.0, model=CrispTreeRegressor()), path)
    assert list(tmp_path.iterdir()) == [path]
    assert load(path).predict(ROWS)[0] == 1


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444], ids=oct)
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    path, plain = tmp_path / "model.json", tmp_path / "plain"
    plain.touch()
    save(model_of(TABLE, 1.0, model=CrispTreeRegressor()), path)
    assert path.stat().st_mode == plain.stat().st_mode
    plain.chmod(mode)
    path.chmod(mode)
    assert reloaded(model_of(TABLE, 2.0, model=CrispTreeRegressor()), path).predict(ROWS)[0] == 2
    assert path.stat().st_mode == plain.stat().st_mode


def test_classes_of_numpys_string_dtype(path):
    model = CrispTreeClassifier().fit(TABLE, LABELS.astype(np.dtypes.StringDType()))
    found = reloaded(model, path).predict(ROWS)
    np.testing.assert_array_equal(found, model.predict(ROWS), strict=True)


def test_the_log_link(path):
    model = model_of(TABLE, Split(5, 0.0, 2.0, 4.5), link="log", model=CrispTreeRegressor())
    expected = np.where(ROWS["rooms"] > 4.5, np.exp(2), 1)
    np.testing.assert_allclose(reloaded(model, path).predict(ROWS), expected)


def small_document(path):
    town = Split(1, [1.0, 0], [0.5, 0.5], levels={0: 0.0, 2: 1.0})
    tree = Split(0, town, [0, 1.0], 50, 20)
    save(model_of(TABLE, tree, classes=["no", "yes"], model=CrispTreeClassifier()), path)
    return json.loads(path.read_text())


def test_other_files_are_refused(path):
    document = small_document(path)
    whole = path.read_bytes()
    for content, message in [
        (b"", "not JSON"),
        (whole[:-40], "truncated"),
        (pickle.dumps(Ridge()), "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b'{"learner": {}}', "not a softwood model"),
        (json.dumps(document | {"version": 99}).encode(), "version 99.*newer"),
        (json.dumps(document | {"model": 3}).encode(), "no fitted model"),
        (whole.replace(b"CrispTreeClassifier", b"os.getcwd"), "unknown estimator 'os.getcwd'"),
        (whole.replace(b'"classes_"', b'"predict"'), "'predict' is not a fitted attribute"),
        (whole.replace(b"50.0", b"51.0"), "checksum"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            load(path)


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("children", 2, 0, "cycle"),
        ("children", 0, 99, "out of range"),
        ("children", 0, 3, "two parents"),
        ("children", 4, 3, "a leaf has children"),
        ("children", 0, 1.5, "holds something else"),
        ("column", 0, 6, "column is out of range"),
        ("level_codes", 1, 4, "code is out of range"),
        ("level_codes", 1, 0, "ascending"),
        ("level_offsets", 1, 3, "level_offsets"),
        ("level_shares", 0, 1.5, "between 0 and 1"),
        ("width", 0, -1, "width"),
        ("position", 0, "nan", "position"),
        ("weight", 2, 0, "weight"),
        ("value", 4, "inf", "not finite"),
        ("value", 5, 0, "no probability"),
    ],
)
def test_an_inconsistent_tree_is_refused(path, name, index, value, message):
    document = small_document(path)
    del document["checksum"]
    document["model"]["attributes"]["tree_"]["fields"][name]["data"][index] = value
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        load(path)


def slots(document):
    """Every (container, key) in a JSON document, with only the first few of a long list."""
    found, waiting = [], [document]
    while waiting:
        container = waiting.pop()
        for key in container if isinstance(container, dict) else range(min(len(container), 6)):
            found.append((container, key))
            if isinstance(container[key], dict | list):
                waiting.append(container[key])
    return found


REPLACEMENTS = [None, True, -1, 0, 1, 2, 7, 2**70, 0.5, -1e308, "nan", "softmax", "ordered", [], {}]


@pytest.fixture(scope="module")
def documents(path):
    wrapper = DualBaggingWrapper(CrispTreeClassifier(max_depth=2), noise=0.2).fit(TABLE, LABELS)
    texts = []
    for model in (wrapper, *(random_model(TABLE, seed, model=crisp) for seed in range(5))):
        save(model, path)
        texts.append(path.read_text())
    return texts


@given(seed=SEEDS)
@examples(400)
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_a_mutated_file_loads_to_a_valid_model_or_is_refused(path, documents, seed):
    rng = np.random.default_rng(seed)
    document = json.loads(documents[rng.integers(len(documents))])
    del document["checksum"]
    container, key = (found := slots(document))[rng.integers(len(found))]
    if rng.random() < 0.15:
        del container[key]
    else:
        container[key] = REPLACEMENTS[rng.integers(len(REPLACEMENTS))]
    path.write_text(json.dumps(document))
    try:
        model = load(path)
    except ValueError:
        return
    # A changed label or kind leaves a valid model, but of another table.
    rows = ROWS if model.columns_ == COLUMNS else ROWS.assign(**dict.fromkeys(ROWS, np.nan))
    assert np.isfinite(outputs(model, rows)).all()
    assert np.isfinite(explain(model, rows).contributions).all()
    assert export_text(model)


def edit_leaf(path, model, leaf, change):
    save(model, path)
    document = json.loads(path.read_text())
    del document["checksum"]
    document["model"]["attributes"]["tree_"]["fields"]["value"]["data"][leaf] += change
    path.write_text(json.dumps(document))


def test_an_edited_leaf_moves_the_values_above_it(path):
    trees = Split(5, 0.0, 2.0, 4.5), Split(0, 0.0, 4.0, 50)
    edit_leaf(path, model_of(TABLE, *trees, model=CrispTreeRegressor()), 3, 10)
    expected = model_of(TABLE, Split(5, 0.0, 12.0, 4.5), trees[1])
    assert export_text(load(path)) == export_text(expected)


@pytest.mark.parametrize("kind", [CrispTreeRegressor, FuzzyTreeRegressor, FuzzyForestRegressor])
def test_an_edit_must_keep_a_monotonic_constraint(path, kind):
    model = kind(monotonic_cst={"rooms": 1, "size": 1}).fit(TABLE, TARGET)
    tree = model.tree_
    edit_leaf(path, model, 0, 0)
    np.testing.assert_array_equal(load(path).predict(ROWS), model.predict(ROWS))
    lower = tree.children[np.isin(tree.column, [0, 5]) & np.isfinite(tree.position), 0]
    edit_leaf(path, model, int(np.intersect1d(lower, tree.leaves)[0]), 100)
    with pytest.raises(ValueError, match="break its `monotonic_cst`"):
        load(path)


def test_a_trees_arrays_are_read_only(path):
    model = CrispTreeRegressor().fit(TABLE, TARGET)
    for copy in (model, reloaded(model, path), pickle.loads(pickle.dumps(model))):
        with pytest.raises(ValueError, match="read-only"):
            copy.tree_.value[-1] = 0
