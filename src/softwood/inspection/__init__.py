"""What a fitted model says: text, tables, effects, explanations, bias and variance."""

from softwood.inspection.effects import effects_table
from softwood.inspection.explanation import Explanation, explain
from softwood.inspection.rules import rules_table, splits_table
from softwood.inspection.text import export_text

__all__ = [
    "Explanation",
    "effects_table",
    "explain",
    "export_text",
    "rules_table",
    "splits_table",
]
