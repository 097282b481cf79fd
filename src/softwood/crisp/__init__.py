"""Growing and pruning crisp trees."""
