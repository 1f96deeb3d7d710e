# @package _global_
algorithm:
  group: 4
train:
  paths_per_step: 16
  warmup_rounds: 0
  actor_learning_rate: 6.0e-05
