"""Pruning: removing the tests that do not pay, say nothing, or have too few rows."""
