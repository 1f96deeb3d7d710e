"""Hugging Face models: loading, building a tiny one, and attention over trees."""
