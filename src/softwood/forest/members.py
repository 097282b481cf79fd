"""The settings of a forest's members: a layer of smooth ones, then layers that look for detail."""

from dataclasses import dataclass, replace

from softwood.fuzzy.settings import Settings
from softwood.fuzzy.working.constraints import MOST_LEAVES


@dataclass(frozen=True)
class MemberSettings:
    fit: Settings
    rows_per_leaf: int
    max_trees: int = MOST_LEAVES


# Nobody reads a member, so it is free of the rules for true trees.
_SMOOTH = Settings(
    gap_penalty=0.0,
    share_steps=None,
    keeps_ramps_in_node=False,
    usual_width=1.3,
    ridge_factor=1.0,
    selection_bias=0.0,
    output_cost=0.0,
    search_cost=0.3,
    growth_rate=0.7,
    regrowths=0,
    rows_per_leaf=1000,
    round_steps=2,
    final_steps=0,
)
_SHARP = replace(
    _SMOOTH,
    usual_width=0.35,
    narrow_cost=0.4,
    test_cost=0.0,
    screening_cost=0.0,
    growth_rate=1.0,
    round_steps=1,
)

REGRESSION = (
    MemberSettings(replace(_SMOOTH, selection_bias=1.0, test_cost=2.0), 14),
    MemberSettings(_SHARP, 14, 2),
    MemberSettings(_SHARP, 14, 2),
)
CLASSIFICATION = (
    MemberSettings(
        replace(_SMOOTH, ridge=0.02, ridge_factor=0.5, test_cost=0.3, growth_rate=0.5), 6
    ),
    MemberSettings(replace(_SHARP, ridge=0.05, growth_rate=0.7), 6, 4),
)
