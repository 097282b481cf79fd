"""Passing rows through a fitted tree: dense, along a frontier, or down one path."""
