# @package _global_
# SmolLM2 asks three questions in plain English, to tell eight common conditions of DDXPlus apart.
# Give its patients as data.train and data.test.
defaults:
  - override /model: smollm2
  - override /teacher: uninformed
  - override /patient: exact
  - override /algorithm: belief_chain
  - override /actions: ask

profile: smol_ddxplus
threads: null
max_turns: 4

data:
  train: ???
  valid_cases: 128
  answers:
    - URTI
    - Viral pharyngitis
    - Anemia
    - HIV (initial infection)
    - Anaphylaxis
    - GERD
    - Pneumonia
    - Localized edema

validation:
  allow_overlap: true

consult:
  reply_tokens: 64
  concurrency: 32

trainer:
  batch_tokens: 1536

sft:
  dialogues: 1200
  notes: 0
  batch_size: 8
  learning_rate: 0.0004

loss:
  kl: 0.0
  policy: 0.5
  belief_gain: 1.0
  answer: 1.0

train:
  rounds: 30
  cases_per_round: 16
  decay_rounds: ${train.rounds}
  paths_per_step: 8
  warmup_rounds: 2
  validate_every: 10
  saved_trees: 1
  actor_learning_rate: 0.00005

evaluate:
  naive_bayes: true
  references: false

checkpoints:
  rounds: 10
