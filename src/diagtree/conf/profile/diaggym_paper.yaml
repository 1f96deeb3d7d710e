# @package _global_
# DiagGym and DiagAgent at their paper's size. It needs GPUs, and has been run only with toy sizes
# put in. Give data.train, judge.url and judge.model. docs/papers.md says how to get the data.
defaults:
  - override /model: qwen2_5_7b
  - override /judge: llm
  - override /reward: diaggym_paper
  - override /engine: vllm
  - override /algorithm: grpo_paper
  - override /actions: order
  - override /lab: world_model_paper

profile: diaggym_paper
threads: null
max_turns: 12

data:
  train: ???
  test: data/diagbench.json
  valid_share: 0.02
  valid_cases: 256

consult:
  reply_tokens: 1024
  context_tokens: 8192
  concurrency: 128

trainer:
  zero_stage: 2
  batch_tokens: 8192

world_model:
  epochs: 15
  learning_rate: 0.00004
  warmup: 0.03
  decay: cosine

fidelity:
  embedder: FremyCompany/BioLORD-2023-C

# The paper's batch sizes and its numbers of dialogues and rounds are not known to us.
sft:
  dialogues: 1000
  notes: 0
  epochs: 3
  learning_rate: 0.00001
  answer_weight: 1.0

loss:
  kl: 0.001

train:
  rounds: 200
  cases_per_round: 128
  paths_per_step: 256
  actor_learning_rate: 0.000001
  warmup_rounds: 0

evaluate:
  max_turns: 15
  use_lab: true

checkpoints:
  rounds: 1
