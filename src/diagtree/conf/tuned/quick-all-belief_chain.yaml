# @package _global_
# The belief knows nothing of outcomes, so a critic learns those.
algorithm:
  value: both
loss:
  policy: 1.5
  belief_gain: 0.3
  kl: 0.02
train:
  rounds: 100
  decay_rounds: 120
  cases_per_round: 256
  warmup_rounds: 0
  validate_every: 20
  actor_learning_rate: 0.001
  critic_learning_rate: 0.001
