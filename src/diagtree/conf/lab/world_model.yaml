# The model that the `world_model` stage trains.
kind: world_model
use_record: true  # false: make up every result, as the paper does
temperature: 1.0  # 0 is used in evaluation
max_tokens: 64  # of a result
context_tokens: 1024  # in training too
cache_gb: 0.25
