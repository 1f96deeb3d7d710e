"""Protocols, metrics, intervals, comparisons and the world model's fidelity."""
