"""The constants of a fuzzy fit. Gains and costs are in units of deviance."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    ridge: float = 3.0
    evidence: float = 1.0
    test_cost: float = 8.0
    output_cost: float = 1.0
    search_cost: float = 1.5
    level_cost: float = 2.0
    level_precision: float = 20.0
    narrow_cost: float = 2.0
    wide_cost: float = 0.5
    centre: float = 0.0
    screen_narrow: float = 2.0
    anchor: float = 2.0
    growth_rate: float = 0.25
    steps: int = 3
    final_steps: int = 6
    tol: float = 0.3
    patience: int = 2
    leaf_probes: int = 24
    test_probes: int = 8
    top: int = 3
    prune: float = 0.8
    prior_in: float = 0.5
    small: float = 3.0
    cycles: int = 0
    prune_last: int = 0
    damage: float = 2.0
    feature_share: float = 1.0
    rows_per_leaf: int = 10000
    first_rows: int = 2000
    trim: int = 1
    damping: float = 0.01


REGRESSION = Settings()
CLASSIFICATION = Settings(ridge=0.015, test_cost=4.5, small=0, narrow_cost=4, search_cost=1, level_precision=40, prior_in=0.4, output_cost=0.5)
FOREST_REGRESSION = Settings(test_cost=3, search_cost=0.5, steps=2, final_steps=0, growth_rate=0.5, trim=0, patience=1, prune_last=1)
FOREST_CLASSIFICATION = Settings(ridge=0.03, test_cost=2, small=0, narrow_cost=4, search_cost=0.5, level_precision=40, prior_in=0.4, output_cost=0.5, steps=2, final_steps=0, growth_rate=0.5, trim=0, patience=1, prune_last=1)
