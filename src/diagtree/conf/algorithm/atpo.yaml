# ATPO as its paper describes it.
kind: atpo
candidates: 4  # N, the replies sampled at a node
alpha: 0.3  # the Bellman error's share of the uncertainty; the rest is the variance of Q
tau: 1.5  # above this uncertainty, all candidates are kept
bypass: 0.1  # the chance that all are kept regardless
gamma: 1.0
variance_momentum: 0.4  # the newest round's weight in the statistics that scale the variance
variance_sd_floor: 0.01
visits_at: state  # whose visit count divides the policy term: the state acted in, the child, or nowhere
critic_by_visits: true  # false: every state weighs the same in the critic's loss
value: critic  # or belief, as in atpo_plus, or both
critic_warmup: 3  # first rounds, in which only the critic trains
value_tokens: 5  # a value is the head's mean over this many tokens before the reply
