# A world model on the Hugging Face hub, in DiagGym's format.
kind: hub
name: Henrychur/DiagGym  # the model's name on the hub
revision: main  # its branch, tag or commit
use_record: true  # whether a recorded result comes first; if false, every result is made up
temperature: 1.0  # the temperature of made-up results in training; evaluation uses 0
max_tokens: 512  # the most tokens in a result
context_tokens: 8192  # the longest record and result; at most the model's own context
cache_gb: 4.0  # the most GB of keys and values
