"""The constants of a fuzzy fit. Gains and costs are in units of deviance."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Settings:
    ridge: float = 1.0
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
    js: float = 0
    avg: float = 0
    depth: float = 0
    wide_search: float = 3.5
    trees: int | None = None
    boost: float = 1.5
    boost0: float = 0.1
    member_rows: float = 1
    trim: int = 1
    damping: float = 0.01


REGRESSION = Settings(test_cost=5, small=2, js=5, prune=0.5, steps=3, cycles=2, level_precision=60, narrow_cost=3.5, prior_in=0.5, rows_per_leaf=100, test_probes=4, screen_narrow=2.5, top=2, evidence=1.3, wide_cost=0.7, damage=1.5, search_cost=1)
CLASSIFICATION = Settings(ridge=0.015, test_cost=4, small=0, narrow_cost=4, search_cost=0.3, level_precision=60, prior_in=0.4, output_cost=0, evidence=1.2, prune=0.6, prune_last=1, steps=2, centre=0.4, rows_per_leaf=100, test_probes=4, wide_cost=0.7)
M = Settings(test_cost=1, search_cost=0.3, wide_search=2, small=0, prior_in=0, level_precision=60, steps=1, final_steps=0, growth_rate=0.5, trim=0, patience=2, narrow_cost=2, screen_narrow=1.5, output_cost=0, rows_per_leaf=150)
FOREST_REGRESSION = (M, replace(M, test_cost=0, narrow_cost=0.2, screen_narrow=0, centre=-1, trees=8))
FOREST_CLASSIFICATION = tuple(replace(m, ridge=0.05) for m in FOREST_REGRESSION)
