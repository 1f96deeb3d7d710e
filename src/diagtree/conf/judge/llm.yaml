# An LLM behind an OpenAI-compatible endpoint. It takes judge.synonyms=FILE too.
kind: llm
url: ???  # up to and including /v1
model: ???
api_key_env: OPENAI_API_KEY  # the variable that holds the key, if the endpoint needs one
json_schema: true  # false for an endpoint that refuses response_format
cache: null  # the folder for verdicts; null for the user's cache folder
temperature: 0.0
max_tokens: 1024
timeout: 120.0  # seconds a call
retries: 4
concurrency: 32  # calls at once
