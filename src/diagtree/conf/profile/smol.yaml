# @package _global_
# A small pretrained model on public cases, sized for a CPU. Expect accuracy near chance.
defaults:
  - override /model: smollm2
  - override /patient: semantic
  - override /lab: record
  - override /judge: semantic_strict
  - override /reward: atpo
  - override /algorithm: atpo

profile: smol
threads: null
max_turns: 4

data:
  train: conf/sets/mediq.yaml
  test: conf/sets/smol_tests.yaml
  valid_share: 0.05
  valid_cases: 16

consult:
  reply_tokens: 64
  context_tokens: 2048
  concurrency: 32

trainer:
  batch_tokens: 1536

# For training cases with exams, under lab=world_model.
world_model:
  epochs: 2
  batch_size: 4
  learning_rate: 0.0002

fidelity:
  concurrency: 8

sft:
  dialogues: 160
  notes: 0
  batch_size: 4
  learning_rate: 0.0002
  answer_weight: 1.0

loss:
  kl: 0.01

train:
  rounds: 6
  cases_per_round: 4
  leaf_budget: 8
  paths_per_step: 16
  actor_learning_rate: 0.000005
  warmup_rounds: 0
  critic_learning_rate: 0.00005
  critic_start: 0.0
  validate_every: 2
