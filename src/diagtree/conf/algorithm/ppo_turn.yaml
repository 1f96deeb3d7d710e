# PPO with a value for each turn. It samples one chain for each case.
kind: ppo
per_token: false  # whether each token of a reply has a value, or only each turn
gamma: 1.0
trace_decay: 0.95  # GAE's λ
whiten: true  # whether to standardise the advantages over the round
value: critic
critic_warmup: 3
value_tokens: 5
