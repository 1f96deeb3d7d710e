# The tiny model for long dialogues that choose among hundreds of questions.
defaults:
  - tiny_two_step
  - _self_

terse: true
layers: 1
heads: 4
expansion: 1
averse_to_repeats: true
