# A world model in DiagGym's format, behind an OpenAI-compatible completions endpoint.
kind: completions
url: ???  # up to and including /v1
model: ???
api_key_env: OPENAI_API_KEY  # the variable that holds the key, if the endpoint needs one
use_record: true  # false: make up every result, as the paper does
temperature: 1.0  # 0 is used in evaluation
max_tokens: 512  # of a result
context_tokens: 8192  # the prompt is kept within it at three characters a token
timeout: 120.0  # seconds a call
retries: 4
concurrency: 32  # calls at once
