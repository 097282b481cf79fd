"""Crisp, dual-bagged and fuzzy decision trees for scikit-learn."""

__version__ = "0.1.0"
