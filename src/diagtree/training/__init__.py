"""Packing trees, the DeepSpeed learner, SFT, and the phases of an RL round."""
