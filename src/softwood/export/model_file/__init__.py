"""The versioned JSON model file."""
