# @package _global_
# The defaults of `diagtree evaluate`: DiagBench's limits, for a model of any size.
defaults:
  - override /patient: semantic
  - override /lab: record
  - override /judge: semantic

profile: standalone
threads: null
max_turns: 15

consult:
  reply_tokens: 1024
  context_tokens: 16384  # for a local model; lowered to its limit
  concurrency: 32
  max_failed_share: 1.0

evaluate:
  references: false
  use_lab: true
