# An LLM behind an OpenAI-compatible endpoint, told the opening and the facts.
kind: llm
url: ???  # the endpoint's address, up to and including /v1
model: ???  # the model's name at the endpoint
api_key_env: OPENAI_API_KEY  # the variable that holds the key, if the endpoint needs one
temperature: 0.8  # the temperature of its replies
max_tokens: 1024  # the most tokens in one of its replies
timeout: 120.0  # seconds that a call may take
retries: 4  # how often a failed call is tried again
concurrency: 32  # how many calls are made at once
thinking: null  # whether the model thinks before it replies; null leaves that to the server
extra_body: {}  # further fields for every request, such as {top_k: 20}
