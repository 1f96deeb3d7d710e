# @package _global_
# A tiny model learns any set of symptom records from scratch. Give data.train and data.test.
defaults:
  - override /model: tiny_terse
  - override /teacher: naive_bayes
  - override /patient: exact
  - override /algorithm: belief_chain
  - override /actions: ask

profile: symptoms
max_turns: 11  # ten questions and the answer

data:
  train: ???
  valid_cases: 2000
  test_cases: 6000

validation:
  allow_overlap: true  # two patients may well have the same few symptoms

trainer:
  embedding_rate: 12.0

sft:
  dialogues: 60000
  batch_size: 64
  learning_rate: 0.004
  notes: 0  # one looks like an opening here, and would teach answering at once
  answer_weight: 10.0

loss:
  kl: 0.0
  belief_gain: 1.0
  answer: 1.0
  hindsight: 0.4
  repeat: 3.0
  stop: 1.0

train:
  rounds: 800
  decay_rounds: ${train.rounds}
  paths_per_step: 128
  validate_every: 50
  saved_trees: 1
  actor_learning_rate: 0.001

evaluate:
  naive_bayes: true
  references: false  # this model is never taught to answer at once, so those lines would mislead

checkpoints:
  rounds: 50
