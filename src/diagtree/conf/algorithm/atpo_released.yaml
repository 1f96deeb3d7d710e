# ATPO with the settings of its authors' released code.
defaults:
  - atpo
  - _self_

alpha: 0.7
tau: 1.2
visits_at: child
