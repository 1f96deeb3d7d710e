# Our ATPO. It looks one turn ahead at every state, and learns from all that it saw there.
kind: atpo_plus
candidates: 4
# A state is worth the policy's own probability of the true answer, times what that answer earns.
# With `both`, a critic learns the rest of the return.
value: belief
hindsight: 0.5  # the weight of teaching each state the true answer, were it to answer there
learn_from_pruned: true
tau: null  # one candidate goes on, so that a round's tokens reach more cases
bypass: 0.0
# The rest is explained in atpo.yaml.
alpha: 0.3
gamma: 1.0
variance_momentum: 0.4
variance_sd_floor: 0.01
critic_warmup: 0
value_tokens: 5
