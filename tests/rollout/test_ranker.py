"""A model that treats and ranks: what it is taught, in search, and at a terminal."""

import asyncio
import re
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

import diagtree
from diagtree.cli import app
from diagtree.env.differential import PERCENTS, best_list
from diagtree.env.environment import begin
from diagtree.inference import scorers
from diagtree.inference.prefix_cache import PrefixCache
from diagtree.models.loading import load_language_model
from helpers import (
    SMALL_RUN,
    make_config,
    plain_logprobs,
    random_model,
    read_lines,
    weights,
    write_lines,
)
from loops import started

SETTINGS = ["actions=all", "answer=differential", "lab=record", "algorithm=belief_chain"]


def test_many_continuations_score_as_each_does_alone(random_folder, monkeypatch):
    monkeypatch.setattr(scorers, "_LOGITS_AT_ONCE", 200)
    cache = PrefixCache(load_language_model(random_folder), 0.01, torch.float32)
    scorer, plain = scorers.ReplyScorer(cache), random_model("qwen3")
    contexts, forms = [(1, 2), (3,), (1, 2, 9)], [(5,), (6, 7, 8), (6, 4), (9,)]

    async def work():
        return await asyncio.gather(*(scorer.logprobs(context, forms) for context in contexts))

    for context, scores in zip(contexts, asyncio.run(work()), strict=True):
        alone = [plain_logprobs(plain, context, form).sum().item() for form in forms]
        assert scores == pytest.approx(alone, abs=1e-4)


@pytest.mark.parametrize(("weight", "third"), [(0, "Flu"), (0.01, "Flu"), (3, "Cancer")])
def test_a_severe_condition_takes_a_place_only_if_its_miss_costs_enough(weight, third):
    belief = {"Cancer": 0.02, "Flu": 0.08, "Asthma": 0.3, "Cold": 0.6}
    reward = make_config("reward=atpo", f"reward.severe_miss={weight}").reward
    ranking = best_list(belief, None, ["Cancer"], reward.caution)
    assert ranking == [(name, belief[name]) for name in ("Cold", "Asthma", third)]


def test_each_state_is_taught_the_list_that_the_policy_believes(
    clinician_folder, treated_cases, tmp_path
):
    from transformers import AutoModelForCausalLM

    only_the_list = ["loss.answer=0", "loss.treatment=0", "loss.harm=0"]
    config, case = make_config(*SMALL_RUN, *SETTINGS, *only_the_list), treated_cases[0]
    with started(config, clinician_folder, treated_cases, [case], tmp_path) as run:
        worker = run.rollout.worker
        tree = run.rollout.runtime.run(worker.search(case, 1, run.algorithm)).tree
    assert all(len(node.lessons) == 1 for node in tree.nodes() if not node.terminal)
    [lesson], codec, start = tree.root.lessons, worker.doctor.codec, begin(case, config)
    plain, context = AutoModelForCausalLM.from_pretrained(clinician_folder), tree.root
    begun = {
        key: codec.encode_reply(f"{start.answer_marker} {name}", finished=False)
        for key, name in case.options.items()
    }
    scores = [
        plain_logprobs(plain, context.observation_tokens, one).sum() for one in begun.values()
    ]
    belief = dict(zip(begun, torch.stack(scores).softmax(0).tolist(), strict=True))
    taught = start.conclude(codec.decode_reply(lesson.tokens)).differential
    assert lesson.tokens[: lesson.given] == begun[max(belief, key=belief.get)]
    assert dict(taught) == pytest.approx({key: belief[key] for key, _ in taught}, abs=0.08)
    assert {len(codec.encode_reply(f" ({p}%);", finished=False)) for p in PERCENTS} == {1}


def test_teaching_the_list_changes_the_update(clinician_folder, treated_cases, tmp_path):
    def after(weight):
        config = make_config(*SMALL_RUN, *SETTINGS, "train.rounds=1", f"loss.differential={weight}")
        with started(config, clinician_folder, treated_cases, treated_cases[:4], tmp_path) as run:
            return weights(run.train().trainer.networks.actor)

    assert not torch.equal(after(0), after(1))


def test_chat_and_evaluation_show_the_same_differential_at_each_turn(
    clinician_folder, treated_cases, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    case = treated_cases[1]
    write_lines(Path("own.jsonl"), [case.record()])
    command = ["chat", "--watch", "--cases=own.jsonl", f"--model={clinician_folder}", *SETTINGS]
    output = CliRunner().invoke(app, command, catch_exceptions=False).output
    diagtree.evaluate(clinician_folder, [case], "profile=quick", *SETTINGS, out="results")
    line = read_lines(Path("results/transcripts.jsonl"))[0]
    running = line["differential"]["running"]
    shown = re.findall(r"differential now: (.*)\)", output)
    assert shown[:-1] == ["; ".join(f"{n} {p:.0%}" for n, p in one) or "none" for one in running]
    assert any(running)
    outcomes = re.findall(r"^Outcome: +Here is the outcome: (.*)", output, re.MULTILINE)
    assert outcomes == [one["outcome"] for one in line["treatment"]["given"]] != []
    assert ("A good outcome." in output) == line["treatment"]["good_outcome"]
    assert "model-written" in output


def test_a_program_is_told_of_a_treatment_and_of_the_differential(clinician_folder, treated_cases):
    moves, said = [], {"treat": "The symptoms settle.", "order": "Clear lung fields."}
    with diagtree.Doctor(clinician_folder, *SETTINGS, "consult.reply_tokens=48") as doctor:
        for case in treated_cases[:6]:
            moves.append(doctor.begin(case.opening, case.question, case.options))
            while not moves[-1].done:
                moves.append(doctor.respond(moves[-1], said.get(moves[-1].kind, case.facts[0])))
    assert "treat" in [move.kind for move in moves]
    answers = [move for move in moves if move.kind == "answer"]
    assert [move.differential[0][0] for move in answers] == [move.text for move in answers] != []
