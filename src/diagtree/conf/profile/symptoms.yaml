# @package _global_
# A tiny model learns any set of symptom records from scratch. Give data.train and data.test.
defaults:
  - override /model: tiny_terse
  - override /teacher: informed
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
  embedding_rate: 4.0
  weight_decay: 0.1

sft:
  dialogues: 100000
  batch_size: 128
  learning_rate: 0.005
  notes: 0  # one looks like an opening here, and would teach answering at once
  answer_weight: 10.0

loss:
  kl: 0.0
  policy: 0.5
  belief_gain: 1.0
  answer: 1.0
  hindsight: 0.4
  hindsight_facts: 6
  repeat: 3.0
  stop: 5.0

train:
  rounds: 700
  passes: 24
  redraw: 0.9
  temperature: 0.5
  decay_rounds: ${train.rounds}
  paths_per_step: 128
  warmup_rounds: 20
  validate_every: 100
  saved_trees: 1
  actor_learning_rate: 0.002

evaluate:
  naive_bayes: true
  references: false  # this model is never taught to answer at once, so those lines would mislead

checkpoints:
  rounds: 50
