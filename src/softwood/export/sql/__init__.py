"""A fitted model as a SQL query."""
