"""The state of a fuzzy fit: the scaled rows, the tree being built, and the rows in that tree."""
