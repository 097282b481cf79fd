"""Model files and SQL."""

from softwood.export.model_file import load, save
from softwood.export.sql import to_sql

__all__ = ["load", "save", "to_sql"]
