# The only stage graph. Each command runs the stage's Prefect flow, on the params listed here.
# The commands also look in .venv, so that `.venv/bin/dvc repro` works without activating it.
stages:
  prepare:
    desc: Read, download or generate the cases, and split them.
    cmd: PATH="$PATH:.venv/bin" diagtree stage prepare
    params: [data]
    deps:
      - ${data.train}
      - ${data.valid}
      - ${data.test}
      - flows/prepare.py
      - tasks/prepare.py
      - src/diagtree/cases/case.py
      - src/diagtree/cases/clinic.py
      - src/diagtree/cases/downloads.py
      - src/diagtree/cases/readers.py
      - src/diagtree/cases/splits.py
      - src/diagtree/files.py
      - src/diagtree/seeds.py
      - src/diagtree/text.py
    outs:
      - outputs/prepare/train.jsonl
      - outputs/prepare/valid.jsonl
      - outputs/prepare/test
      - outputs/prepare/set_aside.jsonl
    metrics:
      - outputs/prepare/summary.json

  validate:
    desc: Run the data suite, and stop the pipeline if it fails.
    cmd: PATH="$PATH:.venv/bin" diagtree stage validate
    params: [validation]
    deps:
      - outputs/prepare/train.jsonl
      - outputs/prepare/valid.jsonl
      - outputs/prepare/test
      - outputs/prepare/summary.json
      - flows/validate.py
      - tasks/validate.py
      - src/diagtree/cases
      - src/diagtree/files.py
      - src/diagtree/seeds.py
      - src/diagtree/text.py
    outs:
      - outputs/validate/passed.json
      - outputs/validate/data_docs
    metrics:
      - outputs/validate/metrics.json

  sft:
    desc: Fine-tune the starting model on a teacher's dialogues.
    cmd: PATH="$PATH:.venv/bin" diagtree stage sft
    params: [seed, threads, max_turns, consult, patient, model, teacher, trainer, sft]
    deps:
      - outputs/prepare/train.jsonl
      - outputs/validate/passed.json
      - ${watch.model}
      - ${watch.dialogues}
      - flows/sft.py
      - tasks/sft.py
      - src/diagtree/cases
      - src/diagtree/concurrency.py
      - src/diagtree/consult
      - src/diagtree/files.py
      - src/diagtree/models
      - src/diagtree/rl/tree.py
      - src/diagtree/seeds.py
      - src/diagtree/text.py
      - src/diagtree/training/heads.py
      - src/diagtree/training/learner.py
      - src/diagtree/training/packing.py
      - src/diagtree/training/sft.py
    outs:
      - outputs/sft/model
      - outputs/sft/dialogues.jsonl
    metrics:
      - outputs/sft/metrics.json
    plots:
      - outputs/sft/loss.csv: {x: step, y: loss, title: SFT loss}

  train:
    desc: Run ATPO, and keep the checkpoint that does best on the validation cases.
    cmd: PATH="$PATH:.venv/bin" diagtree stage train
    params:
      [seed, threads, max_turns, consult, patient, engine, trainer, algorithm, loss, reward, train]
    deps:
      - outputs/prepare/train.jsonl
      - outputs/prepare/valid.jsonl
      - outputs/validate/passed.json
      - outputs/sft/model
      - flows/train.py
      - tasks/train.py
      - src/diagtree/cases
      - src/diagtree/concurrency.py
      - src/diagtree/consult
      - src/diagtree/engines
      - src/diagtree/evaluation/protocols.py
      - src/diagtree/files.py
      - src/diagtree/models
      - src/diagtree/rl
      - src/diagtree/seeds.py
      - src/diagtree/text.py
      - src/diagtree/training
    outs:
      - outputs/train/model
      - outputs/train/critic
      - outputs/train/checkpoint.json
      - outputs/train/trees
    metrics:
      - outputs/train/metrics.json
    plots:
      - outputs/train/rounds.csv: {x: round, y: reward, title: Reward in search}
      - outputs/train/validation.csv: {x: round, y: valid_accuracy, title: Validation accuracy}

  evaluate:
    desc: Evaluate both models on the test sets, beside the reference lines.
    cmd: PATH="$PATH:.venv/bin" diagtree stage evaluate
    params: [seed, threads, max_turns, consult, patient, engine, evaluate]
    deps:
      - outputs/prepare/test
      - outputs/validate/passed.json
      - outputs/sft/model
      - outputs/train/model
      - flows/evaluate.py
      - tasks/evaluate.py
      - src/diagtree/cases
      - src/diagtree/concurrency.py
      - src/diagtree/consult
      - src/diagtree/engines
      - src/diagtree/evaluation
      - src/diagtree/files.py
      - src/diagtree/models
      - src/diagtree/seeds.py
      - src/diagtree/text.py
    outs:
      - outputs/evaluate/transcripts.jsonl
      - outputs/evaluate/format.json
    metrics:
      - outputs/evaluate/metrics.json
    plots:
      - outputs/evaluate/accuracy.csv:
          {template: bar_horizontal, x: accuracy, y: line, title: Test accuracy}
