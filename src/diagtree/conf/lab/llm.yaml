# An LLM behind a chat endpoint, told the patient, the diagnosis and the results so far.
defaults:
  - completions
  - _self_

kind: llm
max_tokens: 1024
