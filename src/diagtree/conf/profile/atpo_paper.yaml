# @package _global_
# ATPO at its paper's size. It needs GPUs, and has been run only with toy sizes put in.
# Give url and model for the patient and the teacher. docs/papers.md says how to get the data.
defaults:
  - override /model: qwen3_8b
  - override /teacher: llm
  - override /patient: llm
  - override /engine: vllm
  - override /algorithm: atpo
  - override /actions: ask

profile: atpo_paper
threads: null
max_turns: 10

data:
  train: data/merged_train_dataset.jsonl
  test: conf/sets/atpo_tests.yaml
  valid_share: 0.02
  valid_cases: 256

consult:
  reply_tokens: 1024
  context_tokens: 5120  # 1,024 for the prompt and 4,096 after it
  concurrency: 128

trainer:
  zero_stage: 2
  batch_tokens: 8192

# The paper has 1,269 dialogues. Its other SFT settings are not known to us.
sft:
  dialogues: 2000  # attempts; those that end on the right answer are kept
  notes: 0
  epochs: 3
  learning_rate: 0.00001
  answer_weight: 1.0

loss:
  kl: 0.01

train:
  rounds: 218  # two passes over the training cases
  cases_per_round: 128
  leaf_budget: 128
  paths_per_step: 128
  actor_learning_rate: 0.000001
  warmup_rounds: 7
  critic_learning_rate: 0.00001
  critic_start: 0.0

checkpoints:
  rounds: 1
