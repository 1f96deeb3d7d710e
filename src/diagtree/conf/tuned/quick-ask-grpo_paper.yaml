# @package _global_
# What the search chose for grpo, but for the size of the group.
train:
  paths_per_step: 16
  warmup_rounds: 0
  actor_learning_rate: 0.0006
