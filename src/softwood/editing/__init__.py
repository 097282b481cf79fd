"""Correcting a fitted tree or additive model by hand."""
