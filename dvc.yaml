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
      - tasks/retries.py
      - src/diagtree/cases
      - src/diagtree/consult/replies.py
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
      - src/diagtree/consult/replies.py
      - src/diagtree/files.py
      - src/diagtree/seeds.py
      - src/diagtree/text.py
    outs:
      - outputs/validate/passed.json
      - outputs/validate/data_docs
      - outputs/validate/leaks.jsonl
    metrics:
      - outputs/validate/metrics.json

  world_model:
    desc: Train the world model, and score the lab's simulator on held-out records.
    cmd: PATH="$PATH:.venv/bin" diagtree stage world_model
    params: [seed, threads, precision, judge, model, lab, trainer, cluster, world_model, fidelity]
    deps:
      - outputs/prepare/train.jsonl
      - outputs/prepare/valid.jsonl
      - outputs/validate/passed.json
      - ${watch.model}
      - ${watch.lab}
      - ${watch.synonyms}
      - flows/world_model.py
      - tasks/fitting.py
      - tasks/world_model.py
      - src/diagtree/cases
      - src/diagtree/cluster/connection.py
      - src/diagtree/cluster/trainers.py
      - src/diagtree/concurrency.py
      - src/diagtree/consult
      - src/diagtree/engines
      - src/diagtree/evaluation/distributions.py
      - src/diagtree/evaluation/fidelity.py
      - src/diagtree/evaluation/intervals.py
      - src/diagtree/files.py
      - src/diagtree/models
      - src/diagtree/rl/tree.py
      - src/diagtree/seeds.py
      - src/diagtree/store.py
      - src/diagtree/targets.py
      - src/diagtree/text.py
      - src/diagtree/training/checkpoints.py
      - src/diagtree/training/fitting.py
      - src/diagtree/training/heads.py
      - src/diagtree/training/learner.py
      - src/diagtree/training/packing.py
      - src/diagtree/training/ranks.py
      - src/diagtree/training/world_model.py
    outs:
      - outputs/world_model/model
      - outputs/world_model/loss.csv
      - outputs/world_model/samples.jsonl
    metrics:
      - outputs/world_model/metrics.json

  sft:
    desc: Fine-tune the starting model on a teacher's dialogues.
    cmd: PATH="$PATH:.venv/bin" diagtree stage sft
    params:
      [seed, threads, precision, judge, actions, max_turns, consult, patient, exams, model, teacher,
       trainer, cluster, sft]
    deps:
      - outputs/prepare/train.jsonl
      - outputs/validate/passed.json
      - ${watch.model}
      - ${watch.dialogues}
      - ${watch.synonyms}
      - flows/sft.py
      - tasks/fitting.py
      - tasks/sft.py
      - src/diagtree/cases
      - src/diagtree/cluster/connection.py
      - src/diagtree/cluster/trainers.py
      - src/diagtree/concurrency.py
      - src/diagtree/consult
      - src/diagtree/files.py
      - src/diagtree/models
      - src/diagtree/report/card
      - src/diagtree/rl/tree.py
      - src/diagtree/seeds.py
      - src/diagtree/store.py
      - src/diagtree/targets.py
      - src/diagtree/text.py
      - src/diagtree/training/checkpoints.py
      - src/diagtree/training/fitting.py
      - src/diagtree/training/heads.py
      - src/diagtree/training/learner.py
      - src/diagtree/training/packing.py
      - src/diagtree/training/ranks.py
      - src/diagtree/training/sft.py
    outs:
      - outputs/sft/model
      - outputs/sft/dialogues.jsonl
    metrics:
      - outputs/sft/metrics.json
    plots:
      - outputs/sft/loss.csv: {x: step, y: loss, title: SFT loss}

  train:
    desc: Run RL, and keep the checkpoint that does best on the validation cases.
    cmd: PATH="$PATH:.venv/bin" diagtree stage train
    params:
      [seed, threads, precision, judge, actions, max_turns, consult, patient, exams, lab, engine,
       trainer, cluster, algorithm, loss, reward, train]
    deps:
      - outputs/prepare/train.jsonl
      - outputs/prepare/valid.jsonl
      - outputs/validate/passed.json
      - outputs/sft/model
      - outputs/world_model/model
      - ${watch.lab}
      - ${watch.synonyms}
      - flows/train.py
      - tasks/train.py
      - src/diagtree/cases
      - src/diagtree/cluster
      - src/diagtree/concurrency.py
      - src/diagtree/consult
      - src/diagtree/engines
      - src/diagtree/files.py
      - src/diagtree/models
      - src/diagtree/report/card
      - src/diagtree/rl
      - src/diagtree/seeds.py
      - src/diagtree/store.py
      - src/diagtree/targets.py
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
    params:
      [seed, threads, precision, judge, actions, max_turns, consult, patient, exams, lab, engine,
       evaluate]
    deps:
      - outputs/prepare/test
      - outputs/validate/passed.json
      - outputs/sft/model
      - outputs/train/model
      - outputs/world_model/model
      - ${watch.lab}
      - ${watch.synonyms}
      - flows/evaluate.py
      - tasks/evaluate.py
      - src/diagtree/cases
      - src/diagtree/concurrency.py
      - src/diagtree/consult
      - src/diagtree/engines
      - src/diagtree/evaluation
      - src/diagtree/files.py
      - src/diagtree/models
      - src/diagtree/nested.py
      - src/diagtree/report/headline.py
      - src/diagtree/report/plots.py
      - src/diagtree/seeds.py
      - src/diagtree/store.py
      - src/diagtree/targets.py
      - src/diagtree/text.py
    outs:
      - outputs/evaluate/transcripts.jsonl
      - outputs/evaluate/format.json
    metrics:
      - outputs/evaluate/metrics.json
    plots:
      - outputs/evaluate/accuracy.csv:
          {template: bar_horizontal, x: accuracy, y: line, title: Test accuracy}
      - outputs/evaluate/accuracy_cost.png

  report:
    desc: Write the report, and log it to MLflow with some dialogues as traces.
    cmd: PATH="$PATH:.venv/bin" diagtree stage report
    params: [report]
    deps:
      - outputs/train/metrics.json
      - outputs/train/rounds.csv
      - outputs/train/trees
      - outputs/train/validation.csv
      - outputs/evaluate/metrics.json
      - outputs/evaluate/transcripts.jsonl
      - flows/report.py
      - tasks/report.py
      - src/diagtree/cases
      - src/diagtree/consult
      - src/diagtree/evaluation/intervals.py
      - src/diagtree/evaluation/transcripts.py
      - src/diagtree/files.py
      - src/diagtree/report/page
      - src/diagtree/rl/tree.py
      - src/diagtree/seeds.py
      - src/diagtree/text.py
    outs:
      - outputs/report/index.html
