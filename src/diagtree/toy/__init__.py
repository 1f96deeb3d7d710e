"""The clinic, the tiny model and the exact Bayesian doctor. No general module imports them."""
