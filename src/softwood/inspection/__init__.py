"""What a fitted model says: text, tables, effects, Shapley values, bias and variance."""

from softwood.inspection.effects import effects_table
from softwood.inspection.rules import rules_table, splits_table
from softwood.inspection.text import export_text

__all__ = [
    "effects_table",
    "export_text",
    "rules_table",
    "splits_table",
]
