# A folder with a world model in DiagGym's format.
kind: local
path: ???
use_record: true  # false: make up every result, as the paper does
temperature: 1.0  # 0 is used in evaluation
max_tokens: 256  # of a result
context_tokens: 1024  # at most the model's
cache_gb: 2.0
