# @package _global_
# As `both`, and the doctor may treat where a case lists treatments.
defaults:
  - override /model: tiny_wide
  - override /reward: outcome
  - override /algorithm: belief_chain

actions: all

# What suits the tiny model on this task. Other profiles set their own.
max_turns: 6
data:
  train: conf/sets/treating_clinic.yaml
trainer:
  weight_decay: 0.1
sft:
  dialogues: 30000
  notes: 6000
loss:
  answer: 1.5
  treatment: 1.0
  harm: 6.0
