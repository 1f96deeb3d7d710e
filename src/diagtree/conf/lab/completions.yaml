# A world model in DiagGym's format, behind an OpenAI-compatible completions endpoint.
kind: completions
url: ???  # the endpoint's address, up to and including /v1
model: ???  # the model's name at the endpoint
api_key_env: OPENAI_API_KEY  # the variable that holds the key, if the endpoint needs one
use_record: true  # whether a recorded result comes first; if false, every result is made up
temperature: 1.0  # the temperature of made-up results in training; evaluation uses 0
max_tokens: 512  # the most tokens in a result
context_tokens: 8192  # the longest prompt and result, counted at three characters a token
timeout: 120.0  # seconds that a call may take
retries: 4  # how often a failed call is tried again
concurrency: 32  # how many calls are made at once
thinking: null  # whether the model thinks before it replies; null leaves that to the server
extra_body: {}  # further fields for every request, such as {top_k: 20}
