"""Training several algorithms from one SFT model to an equal budget, and comparing them."""
