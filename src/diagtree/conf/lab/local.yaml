# A folder with a world model in DiagGym's format.
kind: local
path: ???  # the model's folder
use_record: true  # whether a recorded result comes first; if false, every result is made up
temperature: 1.0  # the temperature of made-up results in training; evaluation uses 0
max_tokens: 256  # the most tokens in a result
context_tokens: 1024  # the longest record and result; at most the model's own context
cache_gb: 2.0  # the most GB of keys and values
