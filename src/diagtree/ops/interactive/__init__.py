"""Trying a saved model by hand: in a terminal, or from a notebook."""
