"""The stages of a fuzzy tree, and the working state that they pass along."""
