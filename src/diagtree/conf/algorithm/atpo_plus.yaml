# Our variant of ATPO, which learns from every candidate that its search samples. A state is worth
# the policy's own probability of the true answer, times what that answer earns. With value=both, a
# critic learns the rest of the return.
kind: atpo_plus
candidates: 4
value: belief
learn_from_pruned: true  # whether pruned candidates are trained on too
later_returns: 0.0  # the weight in an advantage of what followed the next state, beyond its value
tau: 1.5
bypass: 0.1
alpha: 0.3
gamma: 1.0
variance_momentum: 0.4
variance_sd_floor: 0.01
critic_warmup: 0
value_tokens: 5
