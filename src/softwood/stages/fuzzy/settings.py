"""The constants of a fuzzy fit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    ridge: float = 3.0
    evidence: float = 1.0
    cost: float = 5.0
    binary_cost: float = 1.0
    class_cost: float = 1.0
    search: float = 2.0
    level_cost: float = 2.0
    level_precision: float = 10.0
    narrow: float = 2.0
    wide: float = 0.5
    centre: float = 0.0
    screen_narrow: float = 2.0
    anchor: float = 2.0
    rate: float = 0.25
    steps: int = 3
    final_steps: int = 10
    tol: float = 0.3
    patience: int = 2
    leaf_probes: int = 24
    test_probes: int = 8
    top: int = 3
    room: float = 0.8
    prune: float = 0.8
    prior_in: float = 0.5
    logit: float = 1.5
    small: float = 3.0
    leaf_ridge: float = 0.0
    damping: float = 1e-2
    rows32: int = 1000
    cycles: int = 0
    refit_first: int = 1
    prune_last: int = 0
    dof: float = 0.0
    damage: float = 1.0
    overhang: float = 0.02
    mass_power: float = 0.0


REGRESSION = Settings()
CLASSIFICATION = Settings(ridge=0.05, evidence=0, cost=3, small=0)
