# The tiny model with a third head, for a doctor who treats.
defaults:
  - tiny
  - _self_

heads: 3
expansion: 1
