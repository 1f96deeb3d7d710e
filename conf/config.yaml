# Every setting, with the values of the `quick` profile. Later entries of this list win.
defaults:
  - _self_
  - model: tiny
  - teacher: scripted
  - patient: facts
  - engine: embedded
  - algorithm: atpo
  - profile: quick
  - chosen

version: 1  # of this file's format
seed: 0
threads: 1  # torch's CPU threads; null for one a core
max_turns: 4  # the doctor's replies, the answer included

data:
  # Each is a file of cases, or a YAML file like those in conf/sets.
  train: conf/sets/clinic.yaml
  valid: ${data.train}  # the same as train: hold cases out from it
  test: conf/sets/clinic.yaml
  seed: 0  # for the clinic and the held-out cases, so that run seeds share their data
  valid_cases: 600  # to hold out (at most a fifth), or to generate
  clinic_train_cases: 12000
  clinic_test_cases: 1000

validation:
  allow_overlap: false  # true: report cases that are in two splits, and go on

consult:
  instructions: >-
    Ask the patient a question or give the final answer.
  reply_tokens: 48  # a longer reply ends the consultation unanswered
  context_tokens: 1024  # so does a longer dialogue
  concurrency: 512  # cases in progress at once
  max_failed_share: 0.2  # of the cases that outages may cost before the stage fails

trainer:
  zero_stage: 0  # DeepSpeed ZeRO: 0, 1 or 2
  batch_tokens: 4096  # in one forward pass; a larger tree gets a pass to itself
  max_grad_norm: 1.0

sft:
  dialogues: 30000  # from the teacher; with teacher=file, at most this many
  notes: 10000  # cases with their facts shown and answered at once, to teach knowledge
  epochs: 1
  batch_size: 32  # dialogues in an optimiser step
  learning_rate: 0.003  # the peak: 5% warm-up, then linear decay
  answer_weight: 3.0  # of the last reply's tokens in the loss

reward:
  correct: 3.0
  wrong: 0.0
  unanswered: -1.0  # no single option named, or out of turns or tokens

loss:
  clip_low: 0.2
  clip_high: 0.28
  dual_clip: 10.0
  kl: 0.03  # against the SFT model
  value_clip: 0.5

train:
  rounds: 120  # the critic's warm-up included
  cases_per_round: 128
  leaf_budget: 8
  temperature: 1.0
  paths_per_step: 64  # whole trees join an optimiser step until it has this many paths
  actor_learning_rate: 0.0005
  critic_learning_rate: 0.001
  # The new critic's value of every state. Far from the SFT model's mean reward, a tiny critic
  # wrecks its features to learn that mean, and never recovers.
  critic_start: 1.5
  logprob_tolerance: 0.01  # nats, on any token, between the sampler and the trainer
  validate_every: 10  # rounds; the last round is validated too
  saved_trees: 4  # of each round

evaluate:
  temperature: 0.0
  max_cases: null  # of each test set; null for all
  references: true  # answering at once, with all facts, and the Bayesian doctor

# Not settings: the paths that dvc.yaml depends on. DVC has no optional dependency, so where there
# is no local model or dialogue file, these name a file that the stage reads anyway.
watch:
  model: ${oc.select:model.path,outputs/prepare/train.jsonl}
  dialogues: ${oc.select:teacher.path,outputs/prepare/train.jsonl}
