# The model that the `world_model` stage trains.
kind: world_model
use_record: true  # whether a recorded result comes first; if false, every result is made up
temperature: 1.0  # the temperature of made-up results in training; evaluation uses 0
max_tokens: 64  # the most tokens in a result
context_tokens: 1024  # the longest record and result, in the world model's training too
cache_gb: 0.25  # the most GB of keys and values
