"""Passing rows through a tree: densely, along a frontier, down one path, or in bit planes."""
