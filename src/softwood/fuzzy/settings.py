"""The constants of a fuzzy fit that differ by model. Gains, costs and penalties are chi-squares."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Settings:
    """The defaults are those of one regression tree."""

    # True rules.
    # Whether people read the tree. Ramps then stay among their nodes' rows, shares are rounded, and
    # a sum refines a column within that column's own tree.
    is_read: bool = True
    # The greatest share of a node's rows that its split may divide.
    max_overlap: float = 1.0
    # The penalty on a leaf's gap, as a share of the weight of the leaf's rows.
    gap_penalty: float = 0.05
    # Two leaves read the same if their squared difference is below this many times its variance.
    min_chi_square: float = 0.5

    # The prior.
    # The precision of an increment.
    ridge: float = 1.0
    # A ramp narrower than this share of its node's stretch pays `narrow_cost` per e-fold.
    usual_width: float = 0.8
    narrow_cost: float = 8.0
    # The chi-square that a split owes to having been chosen, by which it is finally shrunk.
    selection_bias: float = 2.5

    # The criterion: what a split must gain.
    split_cost: float = 0.0
    # Added per e-fold of observations beyond a hundred, which keeps noisy tables' trees small.
    size_cost: float = 1.0
    # Added per e-fold by which the data narrow the prior of the split's increment.
    occam_cost: float = 0.65
    # Added at a feature's first use, per e-fold of the rivals that it beat.
    search_cost: float = 3.0
    # Added for each column on the split's path, if it brings in another.
    interaction_cost: float = 0.0

    # The search.
    # New splits per round, as a share of those there are.
    growth_rate: float = 0.25
    # The share of the features that a quick round may use.
    feature_share: float = 1.0
    # Rounds in which no split pays, before growth stops.
    patience: int = 1
    # How often a full tree may lose its weakest splits and grow again.
    regrowths: int = 2
    # Steps of backfitting after each round, and before and after pruning.
    round_steps: int = 2
    final_steps: int = 4


def _for_logits(settings: Settings) -> Settings:
    """Logits span several units, and where classes barely overlap there is little noise to fit."""
    return replace(settings, ridge=0.025, narrow_cost=16.0, search_cost=0.4)


REGRESSION_TREE = Settings()
CLASSIFICATION_TREE = _for_logits(
    Settings(gap_penalty=0.45, size_cost=2.0, occam_cost=0.9, growth_rate=0.4, regrowths=0)
)
# A sum has room for many weak effects, which are shrunk and not pruned, and few of its leaves lie
# below so many splits that no row reaches them.
REGRESSION_SUM = Settings(
    gap_penalty=0.005,
    min_chi_square=0.0,
    split_cost=0.5,
    occam_cost=0.4,
    interaction_cost=1.5,
    growth_rate=0.4,
)
CLASSIFICATION_SUM = _for_logits(REGRESSION_SUM)
# Nobody reads a forest's member. Shrinking and averaging do the work of pruning, so it grows in a
# few large rounds.
REGRESSION_MEMBER = replace(
    REGRESSION_SUM,
    is_read=False,
    gap_penalty=0.0,
    usual_width=1.3,
    selection_bias=1.5,
    split_cost=2.0,
    size_cost=0.0,
    search_cost=0.4,
    growth_rate=1.0,
    regrowths=0,
    round_steps=1,
    final_steps=1,
)
CLASSIFICATION_MEMBER = _for_logits(replace(REGRESSION_MEMBER, selection_bias=0.0, split_cost=1.0))


def defaults(has_logits: bool, is_sum: bool) -> Settings:
    if has_logits:
        return CLASSIFICATION_SUM if is_sum else CLASSIFICATION_TREE
    return REGRESSION_SUM if is_sum else REGRESSION_TREE
