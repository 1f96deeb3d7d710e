version: 1
seed: 0
threads: 1
precision: auto
memory_gb: null
max_turns: 4
data:
  train: conf/sets/clinic.yaml
  valid: conf/sets/clinic.yaml
  test: conf/sets/clinic.yaml
  seed: 0
  valid_share: 0.2
  test_share: 0.2
  valid_cases: 600
  test_cases: 1000
  answers: null
  clinic_train_cases: 8000
  clinic_test_cases: 1000
  rubric_field: rubrics
  index_from: null
  language: null
  atomize: false
  fields:
    id: null
    opening: null
    question: null
    options: null
    answer: null
    facts: null
    exams: null
    history: null
    findings: null
    group: null
    split: null
    ignore: null
validation:
  allow_overlap: false
consult:
  instructions:
    ask: 'You are a doctor. The patient knows more than you have been told.

      To learn more, reply "Question:" and one question. To decide, reply "Final Answer:"
      and one answer.'
    order: 'You are a doctor. Order exams one at a time until you can name the diagnosis.

      To order an exam, reply in this form:

      Current diagnosis: <the likeliest so far>

      Based on the patient''s initial presentation, the following investigation(s)
      should be performed: <one exam>

      Reason: <why>

      To finish, reply in this form:

      The available information is sufficient to make a diagnosis.


      Diagnosis: <one diagnosis>

      Reason: <why>'
    both: 'You are a doctor. Order exams one at a time until you can name the diagnosis.

      To order an exam, reply in this form:

      Current diagnosis: <the likeliest so far>

      Based on the patient''s initial presentation, the following investigation(s)
      should be performed: <one exam>

      Reason: <why>

      To finish, reply in this form:

      The available information is sufficient to make a diagnosis.


      Diagnosis: <one diagnosis>

      Reason: <why>

      You may also ask the patient, by replying "Question:" and one question.'
    all: 'You are a doctor. Order exams one at a time until you can name the diagnosis.

      To order an exam, reply in this form:

      Current diagnosis: <the likeliest so far>

      Based on the patient''s initial presentation, the following investigation(s)
      should be performed: <one exam>

      Reason: <why>

      To finish, reply in this form:

      The available information is sufficient to make a diagnosis.


      Diagnosis: <one diagnosis>

      Reason: <why>

      You may also ask the patient, by replying "Question:" and one question.

      Before you finish, treat the patient. You will learn the outcome, and may then
      change course. Reply in this form:

      Treatment: <one treatment>

      Prognosis: <the chance that it helps, in %>'
  answer: one
  reply_tokens: 48
  context_tokens: 1024
  thinking: true
  concurrency: 512
  max_failed_share: 0.2
exams:
  budget: null
  default_price: 0.0
trainer:
  zero_stage: 0
  batch_tokens: 4096
  max_grad_norm: 1.0
  gradient_checkpointing: false
  lora_rank: null
  embedding_rate: 1.0
  weight_decay: 0.0
world_model:
  records: null
  epochs: 3
  batch_size: 16
  learning_rate: 0.005
  warmup: 0.03
  decay: cosine
fidelity:
  cases: 600
  embedder: null
  concurrency: 64
  max_failed_share: 0.2
sft:
  dialogues: 24000
  notes: 10000
  epochs: 1
  batch_size: 32
  learning_rate: 0.003
  warmup: 0.05
  decay: linear
  answer_weight: 3.0
  caution: 0.0
loss:
  clip_low: 0.2
  clip_high: 0.28
  dual_clip: 10.0
  kl: 0.03
  value_clip: 0.5
  policy: 1.0
  belief_gain: 0.0
  entropy: 0.0
  answer: 0.0
  hindsight: 0.0
  hindsight_facts: 16
  repeat: 0.0
  stop: 0.0
  differential: 0.0
  treatment: 0.0
  harm: 0.0
train:
  rounds: 80
  passes: null
  cases_per_round: 128
  redraw: 0.0
  leaf_budget: 8
  max_staleness: 0
  temperature: 1.0
  paths_per_step: 16
  actor_learning_rate: 0.0003
  warmup_rounds: 0
  decay_rounds: null
  critic_learning_rate: 0.0005
  critic_start: 0.8
  logprob_tolerance: 0.01
  bf16_logprob_tolerance: 0.15
  validate_every: 10
  saved_trees: 4
evaluate:
  temperature: 0.0
  max_turns: null
  max_cases: null
  samples: 1
  tools: false
  references: true
  naive_bayes: false
  running_differential: null
  single_turn: true
  use_lab: false
  endpoint:
    api_key_env: OPENAI_API_KEY
    timeout: 300.0
    retries: 4
    concurrency: 32
    thinking: null
    extra_body: {}
report:
  trees: 320
  cases: 1000
  traces: 50
checkpoints:
  rounds: 2
  steps: 200
  keep: 2
  upload: true
  across_code_changes: false
schedule:
  branch: results
  git_remote: null
  model_name: diagtree
  significance: 0.05
watch:
  model: outputs/prepare/train.jsonl
  dialogues: outputs/prepare/train.jsonl
  lab: outputs/prepare/train.jsonl
  synonyms: outputs/prepare/train.jsonl
model:
  kind: tiny
  layers: 2
  heads: 2
  expansion: 2
  vocabulary: 4096
  whole_questions: true
  whole_options: true
  terse: false
  averse_to_repeats: false
teacher:
  kind: scripted
patient:
  kind: facts
lab:
  kind: world_model
  use_record: true
  temperature: 1.0
  max_tokens: 64
  context_tokens: 1024
  cache_gb: 0.25
judge:
  kind: lexical
reward:
  correct: 1.0
  wrong: 0.0
  unanswered: 0.0
  finished: 0.1
  exam_f1: 0.5
  price: 0.0001
  turn: 0.005
  unsafe: 0.5
  severe_miss: 0.0
  good_outcome: 1.0
  contraindicated: 2.0
  needless: 0.05
  prognosis: 0.05
engine:
  kind: embedded
  cache_gb: 2.0
cluster:
  kind: local
algorithm:
  kind: atpo_plus
  candidates: 4
  value: both
  learn_from_pruned: true
  later_returns: 0.0
  tau: 1.5
  bypass: 0.1
  alpha: 0.3
  gamma: 1.0
  variance_momentum: 0.4
  variance_sd_floor: 0.01
  critic_warmup: 0
  value_tokens: 5
actions: both
profile: quick
