"""How far a prediction may be off: standard errors, the noise around them, and intervals."""
