# @package _global_
# A ranked list with probabilities, which earns by its Brier score.
consult:
  answer: differential
loss:
  answer: 1.0
  differential: 0.1
sft:
  caution: ${oc.select:reward.severe_miss,0.0}
