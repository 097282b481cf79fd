"""An additive model as a committee reads it: points, relativities and reason codes."""
