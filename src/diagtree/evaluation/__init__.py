"""Evaluation: protocols, the Bayesian doctor, metrics, intervals and world-model fidelity."""
