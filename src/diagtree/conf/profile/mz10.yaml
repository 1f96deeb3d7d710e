# @package _global_
# A tiny model learns real paediatric consultations from scratch.
defaults:
  - override /model: tiny_two_step
  - override /teacher: naive_bayes
  - override /patient: exact
  - override /actions: ask

profile: mz10
max_turns: 11  # ten questions and the answer

data:
  train: conf/sets/mz10_train.yaml
  test: conf/sets/mz10_test.yaml

validation:
  allow_overlap: true

sft:
  dialogues: 30000
  notes: 0  # one looks like an opening here, and would teach answering at once
  answer_weight: 10.0

train:
  rounds: 30
  validate_every: 5
  actor_learning_rate: 0.00006  # for an algorithm that has no tuned values

evaluate:
  references: false  # this model is never taught to answer at once, so those lines would mislead
