"""Rules, plots, explanations, bias and variance."""
