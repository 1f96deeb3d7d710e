"""Errors, files, seeds and signals: nothing about medicine or RL."""
