"""Crisp, dual-bagged and fuzzy decision trees for scikit-learn."""

__version__ = "0.1.0"

from softwood.estimators.fuzzy import FuzzyTreeClassifier, FuzzyTreeRegressor

__all__ = ["FuzzyTreeClassifier", "FuzzyTreeRegressor"]
