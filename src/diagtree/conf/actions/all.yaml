# @package _global_
# As `both`, and the doctor may treat where a case lists treatments.
defaults:
  - override /reward: outcome

actions: all

# What suits the tiny model on this task. Other profiles set their own.
max_turns: 6
data:
  train: conf/sets/treating_clinic.yaml
