# ATPO that branches on the Bellman error alone.
defaults:
  - atpo
  - _self_

alpha: 1.0
tau: 0.5
