# A world model on the Hugging Face hub, in DiagGym's format.
kind: hub
name: Henrychur/DiagGym
revision: main
use_record: true  # false: make up every result, as the paper does
temperature: 1.0  # 0 is used in evaluation
max_tokens: 512  # of a result
context_tokens: 8192
cache_gb: 4.0
