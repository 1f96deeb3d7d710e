# @package _global_
# ATPO's task: the doctor may only ask. It has ATPO's reward, and needs no world model.
defaults:
  - override /lab: record
  - override /reward: atpo

actions: ask

# What suits the tiny model on this task. Other profiles set their own.
sft:
  dialogues: 30000
train:
  actor_learning_rate: 0.0005
  warmup_rounds: 0
  critic_learning_rate: 0.001
  critic_start: 1.5
