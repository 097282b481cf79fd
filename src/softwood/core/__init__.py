"""The tree, its splits and columns, links, losses, and the choice of a size."""
