"""A model's own protocol, and consultations that a program steps through."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file
from typer.testing import CliRunner

import diagtree
from diagtree.cli import app
from diagtree.env.exported import About, ModelProtocol
from helpers import ROOT, make_config, read_lines, write_lines

MODEL = "outputs/train/model"
PLAIN = "patient=facts", "judge=lexical", "lab=record", "evaluate.single_turn=false"


def export(source, folder, *overrides):
    protocol = ModelProtocol.of(make_config(*overrides))
    about = About(protocol=protocol, weights="", parent=None, made_by={})
    (shutil.copytree(source, Path(folder)) / "diagtree.json").write_text(about.model_dump_json())


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def evaluated(model, cases, *overrides):
    diagtree.evaluate(model, cases, *PLAIN, *overrides, out="results")
    return read_lines(Path("results/transcripts.jsonl"))


def test_each_model_is_given_its_own_prompt_and_limits_unless_they_are_overridden(
    sft_folder, cases
):
    export(sft_folder, "terse", "actions=ask", "consult.instructions.ask=Ask.", "max_turns=2")
    export(sft_folder, "usual", "actions=ask")
    terse, usual = evaluated(["terse", "usual"], cases[:1])
    assert (terse["messages"][0]["content"], len(usual["messages"])) == ("Ask.", 9)
    assert len(terse["messages"]) <= 5
    entries = json.loads(Path("results/models.json").read_text())
    assert entries["terse"]["settings"]["max_turns"] == 2
    assert entries["terse"]["provenance"]["command"].startswith("diagtree evaluate --model terse ")
    [told] = evaluated("terse", cases[:1], "consult.instructions.ask=Other.")
    assert told["messages"][0]["content"] == "Other."

    write_lines(Path("mine.jsonl"), [cases[0].record()])
    watched = CliRunner().invoke(app, ["chat", "--watch", "--cases=mine.jsonl", "--model=terse"])
    replies = [one["content"] for one in terse["messages"] if one["role"] == "assistant"]
    assert re.findall(r"^Doctor: +(.*)", watched.output, re.MULTILINE) == replies


def test_the_doctor_and_the_environment_together_repeat_an_evaluation(agent_folder, cases):
    export(agent_folder, MODEL)
    lines, kinds = evaluated(MODEL, cases[:6]), set()
    with diagtree.Doctor(MODEL) as doctor, diagtree.Environment(cases, "lab=record") as env:
        for case, line in zip(cases, lines, strict=False):
            move, step = doctor.begin(case.opening, case.question, case.options), env.reset(case)
            while not (step := env.step(step, move.reply)).done:
                kinds.add(move.kind)
                response = step.messages[-1]["content"].removeprefix("Here is the test result: ")
                move = doctor.respond(move, response)
            assert (step.messages, step.correct) == (line["messages"], line["correct"])
            assert (move.text == case.truth) == step.correct == (step.reward > 0.5)
        with pytest.raises(diagtree.DiagtreeError, match="has ended"):
            doctor.respond(move, "Yes.")
    assert kinds == {"ask", "order"}


def test_the_documented_program_holds_a_consultation(sft_folder, cases, monkeypatch, capsys):
    export(sft_folder, MODEL, "actions=ask")
    program = re.findall("```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1]
    typed, asked = [cases[0].opening, ", ".join(cases[0].options.values())], []
    monkeypatch.setattr(
        "builtins.input", lambda text: typed.pop(0) if typed else asked.append(text)
    )
    exec(program, {})
    assert len(program.splitlines()) <= 20
    assert [text[-2:] for text in asked] == ["? "] * 3
    assert re.search("Diagnosis: (.*)", capsys.readouterr().out)[1] in cases[0].options.values()


@pytest.mark.slow
def test_trl_trains_in_the_environment(sft_folder, cases, monkeypatch):
    monkeypatch.delenv("LOCAL_RANK", raising=False)  # from a DeepSpeed in this process
    write_lines(Path("mine.jsonl"), [case.record() for case in cases[:8]])
    example = ROOT / "examples/train_with_trl.py"
    command = [sys.executable, example, sft_folder, "mine.jsonl", "out", "2", "actions=ask"]
    said = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert max(map(float, re.findall(r"'reward_std': '?([\d.]+)", said))) > 0
    before, after = (load_file(one / "model.safetensors") for one in (sft_folder, Path("out")))
    assert not any(before[name].equal(after[name]) for name in before)
