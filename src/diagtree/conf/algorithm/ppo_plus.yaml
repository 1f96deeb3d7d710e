# PPO by turn, with atpo_plus's belief under its critic.
defaults:
  - ppo_turn
  - _self_

value: both
critic_warmup: 0
