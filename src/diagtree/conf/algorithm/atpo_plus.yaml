# Our ATPO. It needs no critic, and learns from every candidate that its search samples.
kind: atpo_plus
candidates: 4
# A state is worth the policy's own probability of the true answer, times what that answer earns.
# With `both`, a critic learns the rest of the return.
value: belief
learn_from_pruned: true
# The rest is explained in atpo.yaml.
tau: 1.5
bypass: 0.1
alpha: 0.3
gamma: 1.0
variance_momentum: 0.4
variance_sd_floor: 0.01
critic_warmup: 0
value_tokens: 5
