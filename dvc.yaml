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
      - conf/sets
      - flows/prepare.py
      - src/diagtree/data
      - src/diagtree/toy
      - src/diagtree/utils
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
    params: [validation, watch]
    deps:
      - outputs/prepare/train.jsonl
      - outputs/prepare/valid.jsonl
      - outputs/prepare/test
      - outputs/prepare/summary.json
      - ${watch.model}
      - flows/validate.py
      - src/diagtree/data
      - src/diagtree/utils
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
      - src/diagtree/cluster
      - src/diagtree/data
      - src/diagtree/env
      - src/diagtree/eval
      - src/diagtree/inference
      - src/diagtree/models
      - src/diagtree/rl
      - src/diagtree/sft
      - src/diagtree/toy
      - src/diagtree/trainer
      - src/diagtree/utils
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
      - src/diagtree/cluster
      - src/diagtree/data
      - src/diagtree/env
      - src/diagtree/inference
      - src/diagtree/models
      - src/diagtree/report/card
      - src/diagtree/rl
      - src/diagtree/sft
      - src/diagtree/toy
      - src/diagtree/trainer
      - src/diagtree/utils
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
      - src/diagtree/cluster
      - src/diagtree/data
      - src/diagtree/env
      - src/diagtree/inference
      - src/diagtree/loop.py
      - src/diagtree/models
      - src/diagtree/report/card
      - src/diagtree/rl
      - src/diagtree/rollout
      - src/diagtree/trainer
      - src/diagtree/utils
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
      - outputs/prepare/train.jsonl
      - outputs/prepare/test
      - outputs/validate/passed.json
      - outputs/sft/model
      - outputs/train/model
      - outputs/world_model/model
      - ${watch.lab}
      - ${watch.synonyms}
      - flows/evaluate.py
      - tasks/evaluate.py
      - src/diagtree/data
      - src/diagtree/env
      - src/diagtree/eval
      - src/diagtree/inference
      - src/diagtree/models
      - src/diagtree/report
      - src/diagtree/rl
      - src/diagtree/toy
      - src/diagtree/utils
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
      - outputs/evaluate/format.json
      - outputs/validate/metrics.json
      - outputs/world_model/metrics.json
      - flows/report.py
      - src/diagtree/data
      - src/diagtree/env
      - src/diagtree/eval
      - src/diagtree/inference
      - src/diagtree/models
      - src/diagtree/report
      - src/diagtree/rl
      - src/diagtree/utils
    outs:
      - outputs/report/index.html
