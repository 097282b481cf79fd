"""The constants of a fuzzy fit that differ by model. Gains, costs and penalties are chi-squares."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Settings:
    """The defaults are those of one regression tree."""

    # True rules.
    # The penalty on a leaf's gap, as a share of the weight of the leaf's rows.
    gap_penalty: float = 0.08
    # Shares of labels and missing values are multiples of one over this, to print in groups.
    share_steps: int | None = 4
    # Whether a ramp stays among its node's rows, and not just within its column.
    keeps_ramps_in_node: bool = True
    # Two leaves read the same if their squared difference is below this many times its variance.
    min_chi_square: float = 0.5

    # The prior.
    # The precision of an increment, until the data moves it.
    ridge: float = 1.0
    # A ramp narrower than this share of its node's stretch pays `narrow_cost` per e-fold.
    usual_width: float = 0.8
    narrow_cost: float = 9.0
    # The chi-square that a split owes to having been chosen, by which it is finally shrunk.
    selection_bias: float = 2.5

    # The criterion.
    # What a split must gain, and what more for each further output.
    split_cost: float = 0.0
    output_cost: float = 1.0
    # What more per e-fold of observations beyond a hundred, which keeps noisy tables' trees small.
    size_cost: float = 1.0
    # What more per e-fold by which the data narrow its increment's prior.
    occam_cost: float = 0.9
    # What more at a feature's first use, per e-fold of the rivals that it beat.
    search_cost: float = 3.0
    # What more in a sum, per column on its path, if it adds another.
    interaction_cost: float = 0.0
    # What more per e-fold by which its ramp is narrow.
    width_cost: float = 2.5
    # The noise around a split counts as at least this share of the mean noise.
    min_noise: float = 0.7

    # The search.
    # New splits per round, as a share of those there are.
    growth_rate: float = 0.25
    # The share of the features that a round may use.
    feature_share: float = 1.0
    # Rounds in which no split pays, before growth stops.
    patience: int = 1
    # How often a full tree may lose its weakest splits and grow again.
    regrowths: int = 2
    # Of a large table, the rows to grow on.
    rows_per_leaf: int = 100
    # Steps of backfitting after each round, and before and after pruning.
    round_steps: int = 2
    final_steps: int = 4
    # Whether a ramp on a column that has a tree to itself goes into that tree, not a new one.
    merges_trees: bool = False


REGRESSION_TREE = Settings()
# Logits span several units, and where classes barely overlap there is little noise to fit.
CLASSIFICATION_TREE = Settings(
    gap_penalty=0.45,
    size_cost=2.0,
    ridge=0.03,
    narrow_cost=16.0,
    output_cost=0.0,
    search_cost=0.5,
    min_noise=1.0,
    regrowths=0,
    growth_rate=0.5,
)

# A sum has room for many weak effects, which are shrunk and not pruned, and few of its leaves lie
# below so many splits that no row reaches them.
REGRESSION_SUM = Settings(
    gap_penalty=0.005,
    min_chi_square=0.0,
    split_cost=0.5,
    search_cost=2.0,
    occam_cost=0.4,
    interaction_cost=1.5,
    width_cost=2.0,
    growth_rate=0.4,
    merges_trees=True,
)
CLASSIFICATION_SUM = replace(
    REGRESSION_SUM,
    ridge=0.05,
    narrow_cost=16.0,
    output_cost=0.0,
    search_cost=0.3,
    min_noise=0.4,
    patience=0,
    split_cost=1.5,
    size_cost=1.0,
)


def defaults(has_logits: bool, is_sum: bool) -> Settings:
    if has_logits:
        return CLASSIFICATION_SUM if is_sum else CLASSIFICATION_TREE
    return REGRESSION_SUM if is_sum else REGRESSION_TREE
