# ATPO as its paper describes it.
kind: atpo
candidates: 4  # how many replies are sampled at a state
alpha: 0.3  # the Bellman error's share of the uncertainty; the rest is the variance of Q
tau: 1.5  # above this uncertainty, all candidates are kept
bypass: 0.1  # the chance that all candidates are kept whatever the uncertainty
gamma: 1.0  # the discount on later rewards
variance_momentum: 0.4  # the newest round's weight in the statistics that scale the variance
variance_sd_floor: 0.01  # the least standard deviation that the variance is divided by
visits_at: state  # whose visit count divides the policy's loss: the state's, its child's or none
critic_by_visits: true  # if false, every state weighs the same in the critic's loss
value: critic  # what values a state: a critic, the policy's own belief, or their sum
critic_warmup: 3  # the first rounds, in which only the critic trains
value_tokens: 5  # a value is the critic's mean output over this many tokens before the reply
