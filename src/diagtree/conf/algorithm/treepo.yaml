# TreePO: every state branches until train.leaf_budget is spent. It has no critic.
kind: treepo
candidates: 2
gamma: 1.0
