version: 1
seed: 0
threads: 1
max_turns: 4
data:
  train: conf/sets/clinic.yaml
  valid: conf/sets/clinic.yaml
  test: conf/sets/clinic.yaml
  seed: 0
  valid_cases: 600
  clinic_train_cases: 12000
  clinic_test_cases: 1000
validation:
  allow_overlap: false
consult:
  instructions: Ask the patient a question or give the final answer.
  reply_tokens: 48
  context_tokens: 1024
  concurrency: 512
  max_failed_share: 0.2
trainer:
  zero_stage: 0
  batch_tokens: 4096
  max_grad_norm: 1.0
sft:
  dialogues: 30000
  notes: 10000
  epochs: 1
  batch_size: 32
  learning_rate: 0.003
  answer_weight: 3.0
reward:
  correct: 3.0
  wrong: 0.0
  unanswered: -1.0
loss:
  clip_low: 0.2
  clip_high: 0.28
  dual_clip: 10.0
  kl: 0.03
  value_clip: 0.5
train:
  rounds: 120
  cases_per_round: 128
  leaf_budget: 8
  temperature: 1.0
  paths_per_step: 64
  actor_learning_rate: 0.0005
  critic_learning_rate: 0.001
  critic_start: 1.5
  logprob_tolerance: 0.01
  validate_every: 10
  saved_trees: 4
evaluate:
  temperature: 0.0
  max_cases: null
  references: true
watch:
  model: outputs/prepare/train.jsonl
  dialogues: outputs/prepare/train.jsonl
model:
  kind: tiny
  layers: 2
  heads: 2
  vocabulary: 4096
teacher:
  kind: scripted
patient:
  kind: facts
engine:
  kind: embedded
  cache_gb: 2.0
algorithm:
  kind: atpo
  candidates: 4
  alpha: 0.3
  tau: 1.5
  bypass: 0.1
  gamma: 1.0
  variance_momentum: 0.4
  variance_sd_floor: 0.01
  visits_at: state
  critic_warmup: 3
  value_tokens: 5
profile: quick
