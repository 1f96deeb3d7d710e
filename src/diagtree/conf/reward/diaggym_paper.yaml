# DiagGym's reward, with nothing added.
defaults:
  - diaggym
  - _self_

price: 0.0
turn: 0.0
unsafe: 0.0
