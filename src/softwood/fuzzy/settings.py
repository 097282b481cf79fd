"""The constants of a fuzzy fit that differ by model. Gains and costs are in units of deviance."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Settings:
    """The defaults are those of one regression tree."""

    # The prior (see `prior` and `levels`).
    ridge: float = 1.0  # on the increments, until the evidence moves it
    ridge_factor: float = 1.3  # on the ridge that the evidence asks for
    usual_width: float = 1.3  # of a ramp, as a share of its column's bulk
    narrow_cost: float = 3.5  # per e-fold of a ramp's width below the usual
    anchor: float = 6.0  # the precision that holds a ramp near where it is
    selection_bias: float = 3.5  # the chi-square that a test owes to having been chosen

    # The size (see `criterion`).
    test_cost: float = 4.0
    output_cost: float = 1.0  # per test and further output
    search_cost: float = 1.5  # per e-fold of rivals, at a feature's first use
    habit_cost: float = 4.0  # per e-fold of tests per used feature, likewise
    leniency: float = 0.0  # how fast costs fall as the classes separate
    prior_weight: float = 0.5  # how far the prior's penalty counts
    prunes_last_round: bool = False  # and not the best round

    # The search (see `growing` and `fitting`).
    screening_cost: float = 2.5  # per e-fold of a new ramp's width below its column's bulk
    growth_rate: float = 0.2  # new tests per round, as a share of those there are
    feature_share: float = 1.0  # that a round may use
    patience: int = 2  # rounds without gain
    regrowths: int = 4  # of a full tree, after pruning its weakest tests
    rows_per_leaf: int = 100  # to grow on
    round_steps: int = 4  # of backfitting
    final_steps: int = 4  # before pruning, and again after it

    # A forest's members (see `bagging`).
    member_rows_per_leaf: int = 14
    member_trees: int | None = None


REGRESSION = Settings()

# A class is worth less information than a number, so tests come cheaper and are not shrunk.
CLASSIFICATION = Settings(
    ridge=0.015,
    usual_width=1.5,
    narrow_cost=4.0,
    anchor=2.0,
    selection_bias=0.0,
    output_cost=0.0,
    search_cost=0.3,
    habit_cost=0.0,
    leniency=0.75,
    prior_weight=0.4,
    prunes_last_round=True,
    growth_rate=0.25,
    regrowths=0,
    round_steps=2,
)

# A forest has a layer of smooth members, then layers of members that look for sharp detail.
_MEMBER = Settings(
    ridge_factor=1.0,
    anchor=2.0,
    selection_bias=0.0,
    output_cost=0.0,
    search_cost=0.3,
    habit_cost=0.0,
    prior_weight=0.0,
    growth_rate=0.7,
    regrowths=0,
    rows_per_leaf=1000,
    round_steps=2,
    final_steps=0,
)
_SHARP = replace(
    _MEMBER,
    usual_width=0.35,
    narrow_cost=0.2,
    test_cost=0.0,
    screening_cost=0.0,
    growth_rate=1.0,
    round_steps=1,
    member_trees=2,
)

FOREST_REGRESSION = (
    replace(_MEMBER, anchor=5.0, selection_bias=1.0, test_cost=2.0, habit_cost=2.0),
    _SHARP,
    _SHARP,
)
FOREST_CLASSIFICATION = (
    replace(
        _MEMBER,
        ridge=0.02,
        ridge_factor=0.5,
        narrow_cost=5.0,
        test_cost=0.3,
        growth_rate=0.5,
        member_rows_per_leaf=6,
    ),
    replace(_SHARP, ridge=0.05, member_rows_per_leaf=6, member_trees=4, growth_rate=0.7),
)
