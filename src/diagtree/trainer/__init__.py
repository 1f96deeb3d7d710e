"""Packing trees, updating models with DeepSpeed, and checkpoints."""
