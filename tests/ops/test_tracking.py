"""What reaches the local MLflow store."""

import shutil
from pathlib import Path

from diagtree.ops.tracking.outbox import outbox
from diagtree.ops.tracking.runs import tracked_run
from diagtree.ops.tracking.traces import traces_of
from helpers import write_lines

SAID = ["Be a doctor.", "咳嗽 <b>", "Question: Fever?", "No.", "Final Answer: Flu"]
ROLES = ["system", "user", "assistant", "user", "assistant"]
LINE = {
    "set": "mine",
    "protocol": "end_to_end",
    "messages": [{"role": role, "content": text} for role, text in zip(ROLES, SAID, strict=True)],
    "correct": False,
    "ended": "answered",
    "truth": "Cold",
    "diagnosis": "Flu",
}


def test_each_models_first_cases_become_traces_once_however_often_they_are_sent(in_project, config):
    lines = [LINE | {"model": m, "case": c} for m in ("sft", "trained", "bayes") for c in "abc"]
    write_lines(path := Path("transcripts.jsonl"), [lines[2] | {"protocol": "single_turn"}, *lines])
    assert traces_of(path, 0) == []
    with tracked_run("report", config) as tracker:
        for _ in range(2):
            tracker.log_traces(traces_of(path, 2))
    mlflow = outbox().deliver()
    found = mlflow.client.search_traces(locations=[mlflow.experiment])
    traces = {(one.info.tags["model"], one.info.tags["case"]): one for one in found}
    assert len(found) == 4
    assert traces.keys() == {(model, case) for model in ("sft", "trained") for case in "ab"}
    trace = traces["trained", "a"]
    assert trace.info.response_preview == "trained: Flu (wrong: it is Cold)"
    whole, *turns = trace.data.spans
    assert whole.inputs["messages"] + whole.outputs["messages"] == LINE["messages"]
    assert [span.name for span in turns] == ["doctor", "patient", "doctor"]
    assert [span.outputs for span in turns] == SAID[2:]


def test_a_copied_project_reads_and_writes_only_its_own_artifacts(in_project, config, monkeypatch):
    def log():
        outbox.cache_clear()
        with tracked_run("report", config):
            return outbox().deliver()

    log()
    original = Path.cwd()
    monkeypatch.chdir(copy := shutil.copytree(original, original.with_name("copy"), symlinks=True))
    mlflow = log()
    runs = mlflow.client.search_runs([mlflow.experiment])
    assert [run.info.artifact_uri.startswith(copy.as_uri()) for run in runs] == [True, True]
    assert len(list(original.glob(".diagtree/artifacts/*"))) == 1
