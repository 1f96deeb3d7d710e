# The semantic judge for training, under which a policy gains nothing by a second guess.
defaults:
  - semantic
  - _self_

strict: true
