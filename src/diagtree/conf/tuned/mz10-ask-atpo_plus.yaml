# @package _global_
algorithm:
  candidates: 4
train:
  paths_per_step: 16
  warmup_rounds: 0
  actor_learning_rate: 2.0e-05
