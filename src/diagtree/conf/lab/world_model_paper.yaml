# The model that the `world_model` stage trains, used as the paper does: for every exam.
defaults:
  - world_model
  - _self_

use_record: false
max_tokens: 512
context_tokens: 8192
cache_gb: 8.0
