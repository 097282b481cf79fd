"""The picture of a tree: what it shows, where its cards go, and how they are painted."""
