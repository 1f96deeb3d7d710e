# PPO by turn, with what atpo_plus does for the values.
defaults:
  - ppo_turn
  - _self_

value: both
hindsight: 0.5
critic_warmup: 0
