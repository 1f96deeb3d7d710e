# @package _global_
# `atpo_paper` with adapters, sized by estimate for one 80 GB GPU. It has not been run.
defaults:
  - atpo_paper
  - _self_

profile: atpo_one_gpu

engine:
  cache_gb: 12.0

trainer:
  zero_stage: 0
  lora_rank: 16
  gradient_checkpointing: true

# Adapters want about ten times the rates.
sft:
  learning_rate: 0.0001

train:
  actor_learning_rate: 0.00001
  critic_learning_rate: 0.0001
