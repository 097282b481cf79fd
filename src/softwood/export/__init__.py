"""Model files and SQL."""
