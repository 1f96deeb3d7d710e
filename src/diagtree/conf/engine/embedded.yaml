# Batched torch in the training process. Runs repeat bit for bit.
kind: embedded
cache_gb: 2.0  # the most GB of keys and values, for the sampler and again for the critic
