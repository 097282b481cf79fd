"""The fit of an additive model: fixed fuzzy partitions, refitted by penalised least squares."""
