"""Model files and SQL."""

from softwood.export.model_file.document import load, save
from softwood.export.sql.query import to_sql

__all__ = ["load", "save", "to_sql"]
