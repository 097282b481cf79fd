"""Time and memory through every interface, beside default LightGBM.

python benchmarks/speed.py                     # all parts but `ten_million`
python benchmarks/speed.py rows ten_million    # chosen parts

One thread and processor time, except in the part `cores`. A speed is LightGBM's time over ours.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from datasets import load_suite
from matplotlib import pyplot
from reporting import heading, peak_bytes, row, seconds
from sklearn.base import clone
from sklearn.metrics import mean_squared_error
from suite import ours
from synthetic import friedman
from threadpoolctl import threadpool_limits

import softwood
from softwood import FuzzyAdditiveRegressor, FuzzyForestRegressor, FuzzyTreeRegressor

TEST_ROWS = 20_000


def problem(n_rows, n_columns=10, n_classes=0, missing=0.0, n_levels=0, seed=0):
    """Friedman #1 with unit noise; optionally with classes, missing values or a text column."""
    generator = np.random.default_rng(seed)
    X = generator.random((n_rows, n_columns))
    y = friedman(X) + generator.standard_normal(n_rows)
    if missing:
        X[generator.random(X.shape) < missing] = np.nan
    if n_levels:
        levels = generator.integers(n_levels, size=n_rows)
        y += 3 * np.random.default_rng(0).standard_normal(n_levels)[levels]
        X = pd.DataFrame(X).add_prefix("x").assign(shop=[f"shop {level}" for level in levels])
    if n_classes:
        y = np.linspace(6, 23, n_classes + 1)[1:-1].searchsorted(y)
    return X, y


def error(model, X, y) -> float:
    if not hasattr(model, "classes_"):
        return mean_squared_error(y, model.predict(X))
    return peers.brier_score(model, X, y)


def as_categories(X):
    """LightGBM refuses text. Converted before the clock starts, which favours it."""
    return X.astype({"shop": "category"}) if hasattr(X, "assign") else X


def compare_fits(cases: dict[str, dict]) -> None:
    titles = [f"{name}: {what}" for name in ("Tree", "Additive") for what in ("speed", "error")]
    heading("Data", "LightGBM (s)", "Its error", *titles)
    for name, case in cases.items():
        X, y = problem(**case)
        X_test, y_test = problem(**case | {"n_rows": TEST_ROWS, "seed": 1})
        task = "classification" if "n_classes" in case else "regression"
        repeats = 3 if X.size <= 10**5 else 1
        peer = peers.lightgbm(task)
        theirs = seconds(partial(peer.fit, as_categories(X), y), repeats)
        cells = [f"{theirs:.3f}", f"{error(peer, as_categories(X_test), y_test):.3f}"]
        for model in ours("FuzzyTree", task), ours("FuzzyAdditive", task):
            mine = seconds(partial(model.fit, X, y), repeats)
            cells += [f"{theirs / mine:.1f}x", f"{error(model, X_test, y_test):.3f}"]
        row(name, *cells)


def rows() -> None:
    compare_fits({f"{n:,} x 10": {"n_rows": n} for n in (200, 1000, 10_000, 100_000, 1_000_000)})


def predictions() -> None:
    """Models of 10,000 rows, predicting 100,000."""
    (X, y), (many, _) = problem(10_000), problem(100_000, seed=1)
    crisp = softwood.CrispTreeRegressor(max_leaf_nodes=256, pruning=None)
    models = {
        "fuzzy tree": FuzzyTreeRegressor(),
        "additive model": FuzzyAdditiveRegressor(),
        "fuzzy forest": FuzzyForestRegressor(),
        "dual-bagged tree": softwood.DualBaggingWrapper(crisp),
    }
    rivals = [peer("regression").fit(X, y) for peer in (peers.lightgbm, peers.boosting)]
    theirs = [seconds(partial(rival.predict, many), 3) for rival in rivals]
    heading("100,000 rows", "Predict (s)", "Speed", "Speed / HistGradientBoosting's")
    for name, model in models.items():
        mine = seconds(partial(model.fit(X, y).predict, many), 3)
        row(name, f"{mine:.3f}", *(f"{spent / mine:.1f}x" for spent in theirs))


def shapes() -> None:
    cases = {f"10,000 x {p:,}": {"n_rows": 10_000, "n_columns": p} for p in (5, 100, 1000)}
    cases |= {f"20,000 x 10, {k} classes": {"n_rows": 20_000, "n_classes": k} for k in (2, 6, 26)}
    cases["100,000 x 10, 10 % missing"] = {"n_rows": 100_000, "missing": 0.1}
    cases["100,000 x 10 and 10,000 labels"] = {"n_rows": 100_000, "n_levels": 10_000}
    compare_fits(cases)


def interfaces() -> None:
    """Each estimator, fitted on 10,000 rows, through each call; in milliseconds."""
    X, y = problem(10_000)
    many, _ = problem(100_000, seed=1)
    frame, many_frame = (pd.DataFrame(table).add_prefix("x") for table in (X, many))
    crisp = softwood.CrispTreeRegressor
    models = {
        "LightGBM": peers.lightgbm("regression"),
        "fuzzy tree": FuzzyTreeRegressor(),
        "additive model": FuzzyAdditiveRegressor(),
        "fuzzy forest": FuzzyForestRegressor(),
        "crisp tree": crisp(),
        "dual-bagged tree": softwood.DualBaggingWrapper(crisp(max_leaf_nodes=256, pruning=None)),
    }
    calls = ["fit", "fit, frame", "100,000 rows", "as a frame", "one row", "as a frame"]
    heading("ms", *calls)
    for name, model in models.items():
        on_frame = clone(model)
        times = [
            seconds(partial(model.fit, X, y)),
            seconds(partial(on_frame.fit, frame, y)),
            seconds(partial(model.predict, many), 3),
            seconds(partial(on_frame.predict, many_frame), 3),
            seconds(partial(model.predict, X[:1]), 200),
            seconds(partial(on_frame.predict, frame[:1]), 200),
        ]
        row(name, *map(milliseconds, times))


def tools() -> None:
    """The other calls, on 10,000 diamonds with text columns; in milliseconds."""
    diamonds = next(data for data in load_suite("main") if data.name == "diamonds")
    X, y = diamonds.X, diamonds.y
    families = "FuzzyTree", "FuzzyAdditive", "FuzzyForest", "CrispTree"
    models = [ours(family, "regression").fit(X, y) for family in families]
    pyplot.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        calls = {
            "quantiles, 10,000 rows": lambda model: model.predict_quantiles(X),
            "quantiles, one row": lambda model: model.predict_quantiles(X[:1]),
            "explain, 1,000 rows": lambda model: softwood.explain(model, X[:1000]),
            "explain, one row": lambda model: softwood.explain(model, X[:1]),
            "export_text": softwood.export_text,
            "plot_tree": softwood.plot_tree,
            "plot_effects": lambda model: softwood.plot_effects(model, X),
            "refit": lambda model: softwood.refit(model, X, y),
            "save": lambda model: softwood.save(model, path),
            "save and load": lambda model: (softwood.save(model, path), softwood.load(path)),
            "to_sql": lambda model: softwood.to_sql(model, "diamonds", dialect="sqlite"),
        }
        lacking = {("FuzzyForest", "refit")}
        lacking |= {("CrispTree", name) for name in calls if "quantiles" in name}
        heading("ms", *families)
        for name, call in calls.items():
            cells = (
                "" if (family, name) in lacking else milliseconds(seconds(partial(call, model), 2))
                for family, model in zip(families, models, strict=True)
            )
            row(name, *cells)
            pyplot.close("all")


def milliseconds(spent: float) -> str:
    return f"{1000 * spent:.3g}" if spent < 1 else f"{1000 * spent:.0f}"


def imports() -> None:
    heading("Import", "Seconds, with Python's start")
    for module in ("softwood", "sklearn.ensemble"):
        run = partial(subprocess.run, [sys.executable, "-c", f"import {module}"], check=True)
        row(module, f"{seconds(run, 3, time.perf_counter):.2f}")


def memory(sizes=(100_000, 1_000_000), n_columns=20) -> None:
    heading("Data", "Fit (s)", "Peak in fit / data", "Peak in predict / data")
    for n_rows in sizes:
        (X, y), model = problem(n_rows, n_columns), FuzzyTreeRegressor()
        spent = seconds(partial(model.fit, X, y))
        peaks = peak_bytes(partial(model.fit, X, y)), peak_bytes(partial(model.predict, X))
        row(f"{n_rows:,} x {n_columns}", f"{spent:.2f}", *(f"{p / X.nbytes:.2f}" for p in peaks))


def ten_million() -> None:
    memory((1_000_000, 10_000_000), 10)


def cores() -> None:
    """Wall time with one core and with two. The forest's first run starts its workers."""
    heading("Fit", "One core (s)", "Two cores (s)", "Gain")
    cases = [
        (name, make, n_rows)
        for n_rows in (10_000, 100_000, 1_000_000)
        for name, make in [
            ("fuzzy tree", lambda _: FuzzyTreeRegressor()),
            ("LightGBM", lambda n_jobs: peers.lightgbm("regression").set_params(n_jobs=n_jobs)),
        ]
    ]
    cases.append(("fuzzy forest", lambda n_jobs: FuzzyForestRegressor(n_jobs=n_jobs), 10_000))
    for name, make, n_rows in cases:
        times, data = [], problem(n_rows)
        for n_cores in (1, 2):
            with threadpool_limits(n_cores):
                fit = partial(make(n_cores).fit, *data)
                times.append(seconds(fit, 3 if n_rows < 10**6 else 1, time.perf_counter))
        row(f"{name}, {n_rows:,} rows", *(f"{t:.2f}" for t in times), f"{times[0] / times[1]:.2f}x")


PARTS = {
    part.__name__: part
    for part in (
        rows,
        shapes,
        predictions,
        interfaces,
        tools,
        imports,
        memory,
        cores,
        ten_million,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS), default=list(PARTS)[:-1])
    with threadpool_limits(1):
        for name in parser.parse_args().parts:
            PARTS[name]()
