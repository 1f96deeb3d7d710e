"""Evaluation: protocols, the Bayesian doctor, metrics and their intervals."""
