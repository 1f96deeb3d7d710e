"""The default settings. Hydra finds them here, so that an upgrade reaches every project."""
