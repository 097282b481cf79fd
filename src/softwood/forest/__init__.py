"""Fitting a fuzzy forest."""
