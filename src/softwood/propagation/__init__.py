"""Passing rows through a fitted tree: densely, along a frontier, down one path, or by bit masks."""
