"""Growing trees with a sampler, an environment and a value."""
