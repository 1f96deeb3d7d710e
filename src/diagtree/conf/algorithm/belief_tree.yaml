# A chain that tries several replies at the states where the policy doubts the true answer most.
kind: belief_tree
candidates: 4
branching: 0.15  # the share of a round's states at which several replies are sampled
where: uncertain  # whether those are the states with the lowest belief, or are drawn at random
later_returns: 0.0
gamma: 1.0
value: belief
critic_warmup: 0
value_tokens: 5
