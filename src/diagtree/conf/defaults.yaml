# Every setting, with the values of the `quick` profile. Later entries of this list win,
# and a project's own conf/config.yaml and overrides win over them all.
defaults:
  - _self_
  - model: tiny
  - teacher: scripted
  - patient: facts
  - lab: world_model
  - judge: lexical
  - reward: diaggym
  - engine: embedded
  - cluster: local
  - algorithm: atpo_plus
  - actions: both
  - profile: quick
  - optional tuned: ${profile}-${actions}-${algorithm}  # what a search on validation cases chose

version: 1  # of this file's format
seed: 0
threads: 1  # torch's CPU threads; null for one a core
precision: auto  # fp32 or bf16; auto is bf16 on a GPU that has it, and otherwise fp32
max_turns: 4  # the doctor's replies, the answer included

data:
  # Each is a file of cases, or a YAML file like those in conf/sets.
  train: conf/sets/clinic.yaml
  valid: ${data.train}  # the same as train: hold cases out from it
  test: ${data.train}  # likewise
  seed: 0  # for the clinic and the held-out cases, so that run seeds share their data
  valid_share: 0.2  # each case's chance to be held out for validation
  test_share: 0.2  # and for testing
  valid_cases: 600  # how many to generate, or the most to use of those held out
  test_cases: 1000  # the most to use of those held out
  clinic_train_cases: 8000
  clinic_test_cases: 1000
  rubric_field: rubrics  # where a DiagBench record has its rubrics

validation:
  allow_overlap: false  # true: report cases that are in two splits, and go on

consult:
  instructions:  # by what a case allows
    ask: |-
      You are a doctor. The patient knows more than you have been told.
      To learn more, reply "Question:" and one question. To decide, reply "Final Answer:" and one answer.
    order: |-
      You are a doctor. Order exams one at a time until you can name the diagnosis.
      To order an exam, reply in this form:
      Current diagnosis: <the likeliest so far>
      Based on the patient's initial presentation, the following investigation(s) should be performed: <one exam>
      Reason: <why>
      To finish, reply in this form:
      The available information is sufficient to make a diagnosis.

      Diagnosis: <one diagnosis>
      Reason: <why>
    both: |-
      ${consult.instructions.order}
      You may also ask the patient, by replying "Question:" and one question.
  reply_tokens: 48  # a longer reply ends the consultation unanswered
  context_tokens: 1024  # so does a longer dialogue
  concurrency: 512  # cases in progress at once
  max_failed_share: 0.2  # of the cases that outages may cost before the stage fails

exams:
  budget: null  # for each case that has none of its own; an order that would pass it is refused
  default_price: 0.0  # of an exam that has no cost in any case of its set

trainer:
  zero_stage: 0  # DeepSpeed ZeRO, 0 to 3; on one rank, 3 is the same as 2
  batch_tokens: 4096  # in one forward pass; a larger tree is split between its paths
  max_grad_norm: 1.0
  gradient_checkpointing: false  # true: keep only each layer's input, for a third more compute
  lora_rank: null  # train adapters of this rank; null for every weight

world_model:
  records: null  # training cases with exams to use; null for all
  epochs: 3
  batch_size: 16
  learning_rate: 0.005  # the peak
  warmup: 0.03  # the share of the steps
  decay: cosine  # or linear

fidelity:
  cases: 600  # validation cases on which the lab's simulator is scored
  embedder: null  # an encoder's folder or hub name, for the text metrics; null for word counts
  concurrency: 64
  max_failed_share: ${consult.max_failed_share}

sft:
  dialogues: 24000  # from the teacher; with teacher=file, at most this many
  notes: 10000  # cases with their findings shown and answered at once, to teach knowledge
  epochs: 1
  batch_size: 32  # dialogues in an optimiser step
  learning_rate: 0.003
  warmup: 0.05
  decay: linear
  answer_weight: 3.0  # of the last reply's tokens in the loss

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
  actor_learning_rate: 0.0003
  warmup_rounds: 20  # over which the actor's rate rises to that, while the critic is young
  critic_learning_rate: 0.0005
  # The new critic's value of every state. Far from the SFT model's mean reward, a tiny critic
  # wrecks its features to learn that mean, and never recovers.
  critic_start: 0.8
  logprob_tolerance: 0.01  # nats, on any token, between the sampler and the trainer, in fp32
  bf16_logprob_tolerance: 0.05  # the same in bf16, on the mean over a batch's tokens
  validate_every: 10  # rounds; the last round is validated too
  saved_trees: 4  # of each round

evaluate:
  temperature: 0.0
  max_turns: null  # null for as many as in training
  max_cases: null  # of each test set; null for all
  references: true  # answering at once, with all facts, and the Bayesian doctor
  single_turn: true  # DiagBench's single-turn protocol too, for cases with exams
  use_lab: false  # false: results come from the record alone, whatever `lab` is
  endpoint:  # for `diagtree evaluate --url`
    api_key_env: OPENAI_API_KEY
    timeout: 300.0
    retries: 4
    concurrency: 32

report:
  trees: 320  # at most, in the explorer, from rounds spread over the run
  cases: 1000  # at most, of each test set, whose transcripts it holds
  traces: 50  # of those cases, whose dialogues also go to MLflow as traces

# These two decide no output, so a change to them makes no stage stale.
checkpoints:
  rounds: 2  # of RL, between two
  steps: 200  # of SFT or the world model, between two
  keep: 2  # for each stage with the same data and settings
  upload: true  # to the default DVC remote, if there is one
  across_code_changes: false  # true: an unfinished run continues after an edit or an upgrade

schedule:
  branch: results  # where the `pipeline` flow commits dvc.lock
  git_remote: null  # the remote that it fetches that branch from and pushes it to, such as origin
  model_name: diagtree  # in MLflow's registry
  significance: 0.05  # of the paired test that a new champion must pass

# Not settings: the paths that dvc.yaml depends on. DVC has no optional dependency, so where there
# is no such folder or file, these name a file that the stage reads anyway.
watch:
  model: ${oc.select:model.path,outputs/prepare/train.jsonl}
  dialogues: ${oc.select:teacher.path,outputs/prepare/train.jsonl}
  lab: ${oc.select:lab.path,outputs/prepare/train.jsonl}
  synonyms: ${oc.select:judge.synonyms,outputs/prepare/train.jsonl}
