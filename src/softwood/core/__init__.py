"""The tree, its tests and propagation, and the data that it reads."""
