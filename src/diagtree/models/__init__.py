"""Loading Hugging Face models, LoRA, and attention over trees."""
