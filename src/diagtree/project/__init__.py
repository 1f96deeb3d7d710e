"""A project folder: its settings, its outputs, and running its pipeline."""
