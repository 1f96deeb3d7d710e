# @package _global_
train:
  cases_per_round: 128
  paths_per_step: 16
  warmup_rounds: 20
  actor_learning_rate: 0.00025
