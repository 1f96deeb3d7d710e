# PPO with a value for each token of a reply.
defaults:
  - ppo_turn
  - _self_

per_token: true
value_tokens: 1
