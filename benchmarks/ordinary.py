"""Random ordinary tables with a known truth, to find fits that are far too small or too large.

python benchmarks/ordinary.py --seeds 0 300                 # all models; about five minutes
python benchmarks/ordinary.py --seeds 0 300 --models tree

A mean over data sets hides a fit that fails outright, so this counts the failures. A fit fails if
its squared distance from the truth exceeds the sum of

- twice the best simple peer's,
- a tenth of a constant's, and
- what twenty needless parameters would cost.

One tree is held against a constant and a tree sized by cross-validation; a sum or a forest also
against a linear model and boosting. Peers get the plain rows, and our models the table as a user
has it. A fit fails too if its 90 % intervals cover far too few or too many new rows.
"""

import argparse
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from reporting import heading, row
from scipy import stats
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

import softwood

MODELS = {
    "tree": ("FuzzyTree", {}),
    "sum": ("FuzzyTree", {"max_trees": None}),
    "additive": ("FuzzyAdditive", {}),
    "forest": ("FuzzyForest", {}),
    "crisp": ("CrispTree", {}),
}
FAMILIES = ("exact", "normal", "skewed", "gamma", "poisson", "tweedie", "median", "quantile")
FAMILIES += ("two classes", "two classes", "four classes")
# The families that have a loss of their own, and the parameters that choose it.
LOSSES = {name: {"criterion": name} for name in ("gamma", "poisson", "tweedie")} | {
    "median": {"criterion": "absolute_error"},
    "quantile": {"criterion": "quantile", "quantile": 0.8},
}
N_NEW_ROWS, ROWS_PER_GROUP, N_FLAGGED = 4000, 10, 8


@dataclass(frozen=True)
class Table:
    """Training rows, and new rows with their (n_rows, n_outputs) `truth`: what a fit should give.

    `form` says how the user holds the rows, and `noise` is the variance of their mean target.
    """

    about: str
    family: str
    form: str
    X: pd.DataFrame
    y: np.ndarray
    weight: np.ndarray
    groups: np.ndarray | None
    X_new: pd.DataFrame
    y_new: np.ndarray
    weight_new: np.ndarray
    truth: np.ndarray
    noise: float

    @property
    def has_classes(self) -> bool:
        return self.family.endswith("classes")

    def fit_arguments(self) -> dict:
        X, y, weight = self.X, self.y, self.weight if np.ptp(self.weight) else None
        if self.form == "copied":
            X, y = pd.concat([X] * 3), np.tile(y, 3)
        if self.form == "counted":
            cells = X.assign(y=y).value_counts(dropna=False).loc[lambda n: n > 0].reset_index()
            X, y, weight = cells[X.columns], cells["y"], cells["count"]
        return {"X": X, "y": y, "sample_weight": weight, "groups": self.groups}


@dataclass(frozen=True)
class Verdict:
    """A fit's distance from the truth, the most allowed, and what its intervals cover."""

    error: float
    limit: float
    coverage: float = np.nan
    covers: bool = True

    @property
    def passes(self) -> bool:
        return self.error <= self.limit and self.covers


def draw_column(random, kind: str, n_rows: int) -> tuple[pd.Series, np.ndarray]:
    """A column, and an effect that it may have."""
    if kind in ("labels", "codes"):
        n_values = random.choice([2, 2, 3, 5, 8, 12])
        codes = random.choice(n_values, n_rows, p=random.dirichlet([5] * n_values))
        effects = random.permutation(np.linspace(-1.5, 1.5, n_values))
        column = pd.Series(codes)
        return column.astype("category") if kind == "labels" else column, effects[codes]
    score = random.normal(size=n_rows)
    shown = {"normal": score, "skewed": np.exp(score), "rounded": np.rint(40 + 10 * score)}[kind]
    curves = score, np.abs(score), 2.0 * (score > 0.5), np.tanh(2 * score)
    return pd.Series(shown), curves[random.integers(len(curves))]


def draw_inputs(random, layout: str, n_train: int) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The training rows followed by the new ones, and each column's effect."""
    n_rows = n_train + N_NEW_ROWS
    if layout == "factorial":
        levels = (np.arange(n_rows)[:, None] >> np.arange(4)) % 2 * 2.0 - 1
        return pd.DataFrame(levels).add_prefix("x"), list(levels.T)
    discrete, numbers = ["labels", "codes"], ["normal", "skewed", "rounded"]
    kinds = {"discrete": discrete, "numbers": numbers}.get(layout, discrete + numbers)
    n_columns = random.integers(1, 5) if layout == "discrete" else random.integers(3, 9)
    drawn = [draw_column(random, random.choice(kinds), n_rows) for _ in range(n_columns)]
    X = pd.DataFrame({f"x{index}": column for index, (column, _) in enumerate(drawn)})
    effects = [effect for _, effect in drawn]
    if layout == "missing":
        for index, name in enumerate(X):
            is_missing = random.random(n_rows) < 0.15
            X[name] = X[name].mask(is_missing)
            effects[index] = np.where(is_missing, random.normal(), effects[index])
    return X, effects


def draw_signal(random, shape: str, effects: list[np.ndarray]) -> np.ndarray:
    """A function of up to three columns, with a standard deviation of one unless it is zero."""
    first, *others = (effects[index] for index in random.permutation(min(len(effects), 3)))
    signal = {
        "none": 0 * first,
        "one": first,
        "sum": first + sum(others),
        "product": first * (1 + sum(others[:1])),
    }[shape]
    return (signal - signal.mean()) / (signal.std() or 1)


def draw_target(
    random, family: str, signals: np.ndarray, exposure: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The target, the truth, and each row's variance as evidence of that truth."""
    signal, ones = signals[0], np.ones(len(exposure))
    if family.endswith("classes"):
        logits = 2 * signals[: 1 if family == "two classes" else 3] + random.choice([0, -2.5])
        chances = softmax(np.vstack([0 * signal, logits]), axis=0)
        y = (random.random(len(signal)) > chances.cumsum(axis=0)[:-1]).sum(axis=0)
        y[: len(chances)] = np.arange(len(chances))
        return y, chances.T, (chances * (1 - chances)).mean(axis=0)
    if family in ("exact", "normal"):
        variance = ones * (family == "normal")
        return random.normal(signal, np.sqrt(variance)), signal, variance
    if family in ("median", "quantile"):
        noise, level = stats.lognorm(0.8), LOSSES[family].get("quantile", 0.5)
        variance = level * (1 - level) / noise.pdf(noise.ppf(level)) ** 2
        y = signal + noise.rvs(len(signal), random_state=random)
        return y, signal + noise.ppf(level), variance * ones
    if family in ("skewed", "gamma"):
        mean, shape = np.exp(np.minimum(2 * signal, 10)), random.choice([2, 100])
        return random.gamma(shape, mean / shape), mean, mean**2 / shape
    rate = 0.5 * np.exp(np.minimum(signal, 3))
    events = random.poisson(rate * exposure)
    if family == "poisson":
        return events / exposure, rate, rate / exposure
    return random.gamma(2 * events, 0.5) / exposure, rate, 1.5 * rate / exposure


def draw_table(seed: int) -> Table:
    random = np.random.default_rng(seed)
    layouts = ["discrete", "discrete", "numbers", "mixed", "missing", "flagged", "factorial"]
    layout, family = str(random.choice(layouts)), str(random.choice(FAMILIES))
    n = int(random.choice([16, 32] if layout == "factorial" else [60, 300, 2000, 12_000]))
    shape = str(random.choice(["none", "one", "one", "sum", "sum", "product"]))
    strength = random.choice([0.1, 0.5, 1.5])
    forms = ["plain", "plain", "fractions", "whole"]
    forms += ["counted"] * (layout == "discrete" and family.endswith("classes"))
    forms += ["copied"] * (layout == "numbers") + ["grouped"] * 2 * (family == "normal" and n > 60)
    form = str(random.choice(forms))

    X, effects = draw_inputs(random, layout, n)
    signals = strength * np.array([draw_signal(random, shape, effects) for _ in range(3)])
    weights = {
        "fractions": random.uniform(0.1, 1, len(X)),
        "whole": random.integers(1, 366, len(X)),
    }
    weight = weights.get(form, np.ones(len(X))).astype(float)
    y, truth, variance = draw_target(random, family, signals, weight / weight.max())
    if layout == "flagged":
        X["flag"] = np.arange(len(X)) % min(n, N_NEW_ROWS) < N_FLAGGED
        if family in ("exact", "normal"):
            y, truth = y + 20 * X["flag"].to_numpy(), truth + 20 * X["flag"].to_numpy()
    noise = np.square(weight[:n]) @ variance[:n] / weight[:n].sum() ** 2
    groups = None
    if form == "grouped":
        # A column that is constant within groups could be taken for the cause of their effects.
        groups = np.arange(len(X)) // ROWS_PER_GROUP
        X["site"], shared = random.normal(size=(2, groups[-1] + 1))[:, groups]
        y, groups, noise = y + shared, groups[:n], noise + ROWS_PER_GROUP / n
    about = f"{n} rows, {X.shape[1]} {layout} columns, {shape} x {strength}, {family}, {form}"
    training, new = (X[:n], y[:n], weight[:n], groups), (X[n:], y[n:], weight[n:])
    return Table(about, family, form, *training, *new, truth[n:].reshape(N_NEW_ROWS, -1), noise)


def distance(predicted: np.ndarray, truth: np.ndarray) -> float:
    """The top of a skewed truth is cut off, or a few rows would decide."""
    low, high = np.quantile(truth, [0.02, 0.98])
    top = high + (high - low) / 10 if truth.shape[1] == 1 and high > low else np.inf
    return np.mean(
        np.square(np.minimum(predicted.reshape(-1, truth.shape[1]), top) - truth.clip(max=top))
    )


def peer_errors(table: Table, n_peers: int = 4) -> list[float]:
    """The distances of a constant, a tree, a linear model and boosting, or of the first few."""
    inputs = pd.get_dummies(pd.concat([table.X, table.X_new]), dummy_na=True).astype(float)
    inputs = pd.concat([inputs.fillna(0), inputs.isna().loc[:, inputs.isna().any()]], axis=1)
    seen, new = np.split(inputs.to_numpy(float), [len(table.y)])
    y, weight = table.y[:, None].astype(float), table.weight / table.weight.mean()
    y = 1.0 * (y == np.arange(table.truth.shape[1])) if table.has_classes else y
    tree = GridSearchCV(
        DecisionTreeRegressor(min_samples_leaf=min(5, len(y) // 8), random_state=0),
        {"max_leaf_nodes": [2, 4, 8, 16, 64]},
        cv=3 if table.groups is None else list(GroupKFold(3).split(y, groups=table.groups)),
    )
    peers = [tree, RidgeCV(np.logspace(-2, 4, 7)), HistGradientBoostingRegressor(random_state=0)]
    fits = [np.tile(weight @ y / len(y), (len(seen) + len(new), 1))]
    for peer in peers[: n_peers - 1]:
        outputs = y.T if isinstance(peer, HistGradientBoostingRegressor) else [y]
        fitted = [
            peer.fit(seen, one, sample_weight=weight).predict(inputs.to_numpy(float))
            for one in outputs
        ]
        fits.append(np.column_stack(fitted))
    if table.family in ("median", "quantile"):
        # The noise has one shape in all rows, so a quantile is the mean plus that of the residuals.
        level = LOSSES[table.family].get("quantile", 0.5)
        fits = [fit + np.quantile(y - fit[: len(y)], level) for fit in fits]
    return [distance(fit[len(y) :], table.truth) for fit in fits]


def judge(name: str, table: Table, peers: list[float]) -> Verdict | None:
    """None if the model has no loss that predicts the table's truth."""
    family, parameters = MODELS[name]
    loss = LOSSES.get(table.family, {})
    if name == "crisp" and table.family in ("median", "quantile"):
        return None
    if name != "crisp" or table.family == "poisson":
        parameters = parameters | loss
    kind = getattr(softwood, family + ("Classifier" if table.has_classes else "Regressor"))
    model = kind(**parameters).fit(**table.fit_arguments())
    predicted = (model.predict_proba if table.has_classes else model.predict)(table.X_new)
    best = min(peers[:2] if name in ("tree", "crisp") else peers)
    error, limit = distance(predicted, table.truth), 2 * best + peers[0] / 10 + 20 * table.noise
    if not hasattr(model, "predict_quantiles") or table.family == "exact":
        return Verdict(error, limit + 1e-9)
    low, high = model.predict_quantiles(table.X_new, [0.05, 0.95]).T
    coverage = np.average((low <= table.y_new) & (table.y_new <= high), weights=table.weight_new)
    n_units = len(table.y) / (1 if table.groups is None else ROWS_PER_GROUP)
    # Four standard errors of a quantile from so many units, and room for the model of the noise.
    slack = 4 * np.sqrt(0.09 / n_units) + 0.04
    # An interval that starts at zero holds all the zeros.
    covers = coverage >= 0.9 - slack and (coverage <= 0.9 + slack or not table.y.all())
    return Verdict(error, limit, coverage, covers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, 300], metavar=("FIRST", "COUNT"))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    first, count = arguments.seeds
    verdicts: dict[str, list[Verdict]] = {name: [] for name in arguments.models}
    for seed in range(first, first + count):
        table = draw_table(seed)
        peers = peer_errors(table)
        for name, found in verdicts.items():
            if verdict := judge(name, table, peers):
                found.append(verdict)
            if verdict and not verdict.passes:
                print(
                    f"{seed} {name}: error {verdict.error:.3g} of {verdict.limit:.3g} allowed, "
                    f"a constant's {peers[0]:.3g}, coverage {verdict.coverage:.2f}; {table.about}"
                )
    heading("Model", "Tables", "Too far from the truth", "Wrong coverage", "Mean coverage")
    for name, found in verdicts.items():
        n_far, n_wrong = sum(v.error > v.limit for v in found), sum(not v.covers for v in found)
        coverage = pd.Series([verdict.coverage for verdict in found]).mean()
        row(name, len(found), n_far, n_wrong, "" if np.isnan(coverage) else f"{coverage:.1%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    with threadpool_limits(1):
        main()
