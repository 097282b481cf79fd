"""The stages of dual bagging: softening a tree, drawing noise, and choosing its level."""
