# One chain for each case. A reply is credited with the change that it brings to the belief.
defaults:
  - belief_tree
  - _self_

branching: 0.0
