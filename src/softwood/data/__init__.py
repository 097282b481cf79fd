"""A user's table, target and weights as an encoded data set, and its folds."""
