# @package _global_
# The real path on a CPU: a pretrained model on public cases. Expect accuracy near chance.
defaults:
  - override /model: smollm2
  - override /algorithm: atpo

profile: smol
threads: null
max_turns: 4

data:
  train: conf/sets/mediq.yaml
  test: conf/sets/medicalexam.yaml
  valid_cases: 16

consult:
  instructions: |-
    You are a doctor who must choose one option. The patient knows more than you have been told.
    To learn more, reply "Question:" and one question. To decide, reply "Final Answer:" and the option.
  reply_tokens: 64
  context_tokens: 2048
  concurrency: 32

trainer:
  batch_tokens: 1536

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
  critic_learning_rate: 0.00005
  critic_start: 0.0
  validate_every: 2
