"""The public estimators: parameters, docstrings and the stages that they combine."""
