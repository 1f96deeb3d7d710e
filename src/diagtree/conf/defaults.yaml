# Every setting, with the values of the `quick` profile. Later entries of this list win,
# and a project's own conf/config.yaml and overrides win over them all.
defaults:
  - _self_
  - model: tiny  # the model that training starts from
  - teacher: scripted  # who writes the dialogues for SFT
  - patient: facts  # who responds to the doctor's questions
  - lab: world_model  # where the result of an exam comes from if the case does not record it
  - judge: lexical  # who decides whether two diagnoses or two exams are the same
  - reward: diaggym  # what a consultation earns
  - engine: embedded  # what samples replies from a local model
  - cluster: local  # where the work is done
  - algorithm: atpo_plus  # the RL algorithm
  - actions: both  # what the doctor may do besides answering
  - answer: one  # what the doctor ends on
  - profile: quick  # a whole recipe, which makes other choices and sets sizes to suit them
  - optional tuned: ${profile}-${actions}-${algorithm}  # what a search on validation cases chose

version: 1  # the version of the settings' format
seed: 0  # the seed of every random choice in training and evaluation
threads: 1  # how many CPU threads torch uses; null for one on each core
precision: auto  # the number format; auto is bf16 on a GPU that has it, and otherwise fp32
memory_gb: null  # the memory of a device to plan for; null asks the GPU, or else this machine
max_turns: 4  # the most replies that the doctor may give, the answer included

data:  # where the cases come from, and how they are split
  train: conf/sets/clinic.yaml  # a file of cases, a recipe like those in conf/sets, or hf://datasets/OWNER/NAME/PART
  valid: ${data.train}  # the validation cases; if it is the training file, they are held out
  test: ${data.train}  # the test cases; if it is the training file, they are held out
  seed: 0  # the seed of generated cases and of the split, which runs of any `seed` share
  valid_share: 0.2  # each case's chance to be held out for validation
  test_share: 0.2  # each case's chance to be held out for testing; the two must sum below 1
  valid_cases: 600  # how many validation cases to generate, or the most to use of those held out
  test_cases: 1000  # the most test cases to use of those held out
  answers: null  # a list of the only answers whose cases and options are kept; null keeps all
  clinic_train_cases: 8000  # how many training cases a generator, such as the clinic, makes
  clinic_test_cases: 1000  # how many test cases it makes
  rubric_field: rubrics  # the field in which a DiagBench record has its rubrics
  index_from: null  # 0 or 1, if the answers are indexes of options; null lets each file show which
  language: null  # en or fr, for DDXPlus's patients; null is the language of their release
  atomize: false  # whether to divide each vignette into an opening and facts, by sentence
  fields:  # for a layout of your own, what it calls our fields; `a.b` is the key b inside a
    id: null  # the key or column with the case's id; without one, the cases are numbered
    opening: null  # the one with what the doctor is told first, or a list of several, each told with its title
    question: null  # the one with what the doctor is asked
    options: null  # the one with all the options, or a list of those with one each
    answer: null  # the one with the right option's key, text or index, or with the diagnosis
    facts: null  # the one with all the facts, or a list of several
    exams: null  # the one with the exams and their results, or a list of those with one exam each
    history: null  # the one or several with free text, each sentence of which becomes a fact
    findings: null  # the one or several that each give a fact with its title, as in `Smoker: yes`
    group: null  # the one with the patient, whose rows then stay in one split; it is never stored
    split: null  # the one that pins a row to train, valid or test; a blank row draws as usual
    ignore: null  # the one or several that are never read, whatever their titles

validation:  # the data suite, which checks the cases before any training
  allow_overlap: false  # whether a case in two splits is only reported, and the run goes on

consult:  # the rules of a consultation
  instructions:  # the system prompt, by the actions that a case allows
    ask: |-  # the system prompt where the doctor may only ask
      You are a doctor. The patient knows more than you have been told.
      To learn more, reply "Question:" and one question. To decide, reply "Final Answer:" and one answer.
    order: |-  # the system prompt where the doctor may only order exams
      You are a doctor. Order exams one at a time until you can name the diagnosis.
      To order an exam, reply in this form:
      Current diagnosis: <the likeliest so far>
      Based on the patient's initial presentation, the following investigation(s) should be performed: <one exam>
      Reason: <why>
      To finish, reply in this form:
      The available information is sufficient to make a diagnosis.

      Diagnosis: <one diagnosis>
      Reason: <why>
    both: |-  # the system prompt where the doctor may do both
      ${consult.instructions.order}
      You may also ask the patient, by replying "Question:" and one question.
    all: |-  # the system prompt where the doctor may also treat
      ${consult.instructions.both}
      Before you finish, treat the patient. You will learn the outcome, and may then change course. Reply in this form:
      Treatment: <one treatment>
      Prognosis: <the chance that it helps, in %>
  answer: one  # `one` name or a `differential`; set it with the choice `answer`
  reply_tokens: 48  # the longest reply; a longer one ends the consultation unanswered
  context_tokens: 1024  # the longest dialogue; a longer one ends unanswered
  thinking: true  # whether a local model that can think, as Qwen3 can, may do so before it replies
  concurrency: 512  # how many cases are in progress at once
  max_failed_share: 0.2  # the share of cases that outages may cost before the stage fails

exams:  # what exams cost
  budget: null  # the most that a case's exams may cost, unless it has its own; null for no limit
  default_price: 0.0  # the price of an exam that has no cost in any case of its set

trainer:  # how every model is updated: the world model, SFT and RL
  zero_stage: 0  # the stage of DeepSpeed's ZeRO; on one rank, 3 is the same as 2
  batch_tokens: 4096  # the most tokens in a forward pass; a larger tree is split between paths
  max_grad_norm: 1.0  # the norm that the gradient is clipped to
  # Whether to keep only each layer's input, which saves memory for a third more compute.
  gradient_checkpointing: false
  lora_rank: null  # the rank of the LoRA adapters to train; null trains every weight
  embedding_rate: 1.0  # how many times the learning rate the token embeddings get
  weight_decay: 0.0  # AdamW's; without it, a long SFT at a high rate leaves a tiny model slow to learn

world_model:  # training the model that makes up exam results
  records: null  # how many training cases with exams to use; null for all
  epochs: 3  # passes over those records
  batch_size: 16  # records in an optimiser step
  learning_rate: 0.005  # the peak learning rate
  warmup: 0.03  # the share of the steps over which the rate rises
  decay: cosine  # how the rate then falls

fidelity:  # scoring made-up exam results against real ones
  cases: 600  # the most validation cases on which the lab's simulator is scored
  embedder: null  # an encoder's folder or hub name, for the text metrics; null for word counts
  concurrency: 64  # how many cases are in progress at once
  max_failed_share: ${consult.max_failed_share}  # the share of cases that outages may cost

sft:  # supervised fine-tuning on a teacher's dialogues
  dialogues: 24000  # how many the teacher is asked for, or the most with teacher=file; 0 is no SFT
  notes: 10000  # extra examples, with findings shown and the answer given at once
  epochs: 1  # passes over the dialogues and notes; at 0, RL starts from `model` with no SFT
  batch_size: 32  # dialogues in an optimiser step
  learning_rate: 0.003  # the peak learning rate
  warmup: 0.05  # the share of the steps over which the rate rises
  decay: linear  # how the rate then falls
  answer_weight: 3.0  # the weight of the last reply's tokens in the loss, up to a differential's first name
  caution: 0.0  # how far a teacher with no model favours severe conditions in a differential

loss:  # the actor's and the critic's losses in RL
  clip_low: 0.2  # PPO's probability ratio is clipped at 1 minus this
  clip_high: 0.28  # PPO's probability ratio is clipped at 1 plus this
  dual_clip: 10.0  # the largest ratio that counts where the advantage is negative
  kl: 0.03  # the weight of the KL penalty towards the SFT model
  value_clip: 0.5  # the critic's loss is clipped this far from the value that the search saw
  policy: 1.0  # the weight of the policy gradient; 0 leaves only the terms that are taught
  belief_gain: 0.0  # the weight in an advantage of the rise in the true answer's log-probability
  entropy: 0.0  # the weight of a bonus for the entropy of each token
  answer: 0.0  # the weight of teaching the true answer at every state
  hindsight: 0.0  # the weight of teaching, at every state, the questions for facts still untold
  hindsight_facts: 16  # the most such questions at a state; they are drawn at random
  repeat: 0.0  # the weight of the chance, at every state, of a question that has been answered
  stop: 0.0  # where turns cost something, the weight of teaching whether to stop, in hindsight
  differential: 0.0  # the weight of teaching, at every state, the list that the policy's belief implies
  treatment: 0.0  # the weight of teaching, at every state, the treatments that would help
  harm: 0.0  # the weight of the chance, at every state, of a treatment that would harm or has been tried

train:  # reinforcement learning
  rounds: 120  # how many rounds to train for, the critic's warm-up included
  passes: null  # the most passes over the training cases, which can end a small set's run sooner
  cases_per_round: 128  # how many cases a round takes; each grows one tree
  redraw: 0.0  # the share of those whose facts are drawn from training cases with the same answer
  leaf_budget: 8  # the most finished dialogues in a tree
  max_staleness: 0  # how many rounds ahead of the trainer the rollouts may run; at 0 the two take turns
  temperature: 1.0  # the temperature at which replies are sampled
  paths_per_step: 64  # whole trees join an optimiser step until it has this many paths
  actor_learning_rate: 0.0003  # the policy's learning rate
  warmup_rounds: 20  # rounds over which the policy's rate rises, after any warm-up of the critic
  decay_rounds: null  # rounds over which the policy's rate falls to 0; null keeps it
  critic_learning_rate: 0.0005  # the critic's learning rate
  # The value that a new critic gives every state. Keep it near the SFT model's mean reward, or a
  # tiny critic wrecks its features to learn that mean, and never recovers.
  critic_start: 0.8
  # In fp32, the most nats by which the sampler and the trainer may disagree on any token.
  logprob_tolerance: 0.01
  bf16_logprob_tolerance: 0.15  # in bf16, the same limit on the mean over an optimiser step's tokens
  validate_every: 10  # rounds between validations; the last round is validated too
  saved_trees: 4  # how many of each round's trees are saved

evaluate:  # testing the models
  temperature: 0.0  # the temperature of the doctor's replies; 0 takes the likeliest token
  max_turns: null  # the most replies in a test; null for as many as in training
  max_cases: null  # the most cases to use of each test set; null for all
  samples: 1  # how many times each case is put to each model
  tools: false  # whether a doctor at an endpoint acts through tool calls
  references: true  # whether to add the reference lines: at once, all facts and Bayesian
  naive_bayes: false  # whether to add a naive Bayes doctor that is fitted to the training cases
  # Whether to ask for the differential at every turn too, in further calls; null is for local models only.
  running_differential: null
  single_turn: true  # whether cases with exams also get DiagBench's single-turn protocol
  use_lab: false  # whether to test in the `lab`; if false, results come from the record alone
  endpoint:  # for `diagtree evaluate --url`
    api_key_env: OPENAI_API_KEY  # the variable that holds the key for `diagtree evaluate --url`
    timeout: 300.0  # seconds that a call to that endpoint may take
    retries: 4  # how often a failed call to it is tried again
    concurrency: 32  # how many calls are made to it at once
    thinking: null  # whether the model thinks before it replies; null leaves that to the server
    extra_body: {}  # further fields for every request, such as {top_k: 20}

report:  # the HTML report
  trees: 320  # the most trees in the explorer, from rounds spread over the run
  cases: 1000  # the most cases of each test set whose transcripts are included
  traces: 50  # how many of those cases also go to MLflow as traces

checkpoints:  # saving and continuing; a change here makes no stage stale
  rounds: 2  # rounds of RL between two checkpoints
  steps: 200  # steps of SFT or of the world model between two checkpoints
  keep: 2  # how many to keep for each stage with the same data, settings and code
  upload: true  # whether to use the default DVC remote for them, if there is one
  across_code_changes: false  # whether an unfinished run continues after an edit or an upgrade

schedule:  # the scheduled `pipeline` flow; a change here makes no stage stale
  branch: results  # the git branch to which the flow commits dvc.lock
  git_remote: null  # the remote that it fetches that branch from and pushes it to, such as origin
  model_name: diagtree  # the model's name in MLflow's registry
  significance: 0.05  # the level of the paired test that a new champion must pass

# Not settings: the paths that dvc.yaml depends on. DVC has no optional dependency, so where there
# is no such folder or file, these name a file that the stage reads anyway.
watch:
  model: ${oc.select:model.path,outputs/prepare/train.jsonl}
  dialogues: ${oc.select:teacher.path,outputs/prepare/train.jsonl}
  lab: ${oc.select:lab.path,outputs/prepare/train.jsonl}
  synonyms: ${oc.select:judge.synonyms,outputs/prepare/train.jsonl}
