# An LLM behind an OpenAI-compatible endpoint, told the opening and the facts.
kind: llm
url: ???  # up to and including /v1
model: ???
api_key_env: OPENAI_API_KEY  # the variable that holds the key, if the endpoint needs one
temperature: 0.8
max_tokens: 1024
timeout: 120.0  # seconds a call
retries: 4
concurrency: 32  # calls at once
