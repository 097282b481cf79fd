"""The tree, its splits and propagation, and the data that it reads."""
