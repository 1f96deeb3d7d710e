# GRPO: independent chains, each reply credited with its chain's return within the group.
kind: grpo
group: 8  # how many chains are sampled for each case; train.leaf_budget does not apply
