# @package _global_
train:
  leaf_budget: 8
  paths_per_step: 16
  warmup_rounds: 0
  actor_learning_rate: 0.00025
