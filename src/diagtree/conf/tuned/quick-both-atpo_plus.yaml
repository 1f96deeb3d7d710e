# @package _global_
# Exams cost, so by its belief alone the doctor learns to stop too early. The critic prevents that.
algorithm:
  value: both
train:
  rounds: 80
  paths_per_step: 16
  warmup_rounds: 0
