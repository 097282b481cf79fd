"""The constants of a fuzzy fit. Gains, costs and penalties are chi-squares."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Settings:
    """The defaults are those of one regression tree."""

    # True rules.
    # The penalty on a leaf's gap, as a share of the weight of the leaf's rows.
    gap_penalty: float = 0.05
    # Shares of labels and gaps are multiples of one over this, so that they print in groups.
    share_steps: int | None = 4
    # Whether a ramp stays among its node's rows, and not just within its column.
    keeps_ramps_in_node: bool = True

    # The prior.
    # The precision of an increment, until the data moves it.
    ridge: float = 1.0
    # Chosen tests look stronger than they are, so the ridge is this multiple of their estimate.
    ridge_factor: float = 1.3
    # A ramp narrower than this share of its node's stretch pays `narrow_cost` per e-fold.
    usual_width: float = 0.8
    narrow_cost: float = 7.0
    # The chi-square that a test owes to having been chosen, by which it is finally shrunk.
    selection_bias: float = 3.5

    # The criterion.
    # What a test must gain, and what more for each further output.
    test_cost: float = 4.0
    output_cost: float = 1.0
    # What more at a feature's first use, per e-fold of the rivals that it beat.
    search_cost: float = 1.5
    # What more in a sum, if the test adds a column to its path.
    interaction_cost: float = 0.0
    # The noise around a test counts as at least this share of the mean noise.
    least_noise: float = 0.7
    habit_cost: float = 0.0
    width_weight: float = 0.5
    ridge_weight: float = 0.5
    screening_cost: float = 2.5
    cut_cost: float = 8.0
    stops_at_loss: bool = False
    lifts: bool = True

    # The search.
    # New tests per round, as a share of those there are.
    growth_rate: float = 0.2
    # The share of the features that a round may use.
    feature_share: float = 1.0
    # Rounds in which no test pays, before growth stops.
    patience: int = 1
    # How often a full tree may lose its weakest tests and grow again.
    regrowths: int = 2
    # Of a large table, the rows to grow on.
    rows_per_leaf: int = 100
    # Steps of backfitting after each round, and before and after pruning.
    round_steps: int = 3
    final_steps: int = 4


REGRESSION_TREE = Settings()
REGRESSION_SUM = replace(REGRESSION_TREE, interaction_cost=2.0)

# Logits span several units, and a class tells less than a number does.
CLASSIFICATION_TREE = Settings(
    ridge=0.03,
    selection_bias=0.0,
    output_cost=0.0,
    search_cost=0.3,
    least_noise=0.4,
    regrowths=0,
    round_steps=2,
)
CLASSIFICATION_SUM = replace(CLASSIFICATION_TREE, interaction_cost=2.0)


def defaults(has_logits: bool, is_sum: bool) -> Settings:
    if has_logits:
        return CLASSIFICATION_SUM if is_sum else CLASSIFICATION_TREE
    return REGRESSION_SUM if is_sum else REGRESSION_TREE
