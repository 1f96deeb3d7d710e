"""Each preset learns a small task on a real model: of four things to check, only one tells."""

import random
from functools import cache

import pytest

from helpers import taught_model
from diagtree.data.case import Case
from diagtree.inference.runtime import Runtime
from diagtree.loop import TrainingRun
from diagtree.rollout.worker import Inputs
from helpers import PRESETS, make_config

CHECKS = {"a rash": "Skin swab", "a cough": "Chest film", "a limp": "Hip scan", "a tic": "EEG"}
TASK = [
    "max_turns=2",
    "lab=record",
    "reward=atpo",
    "engine.cache_gb=0.05",
    "consult.reply_tokens=9",
]


def patient(number):
    rng = random.Random(number)
    has = {finding: rng.random() < 0.5 for finding in CHECKS}
    exams = [
        {"name": exam, "result": f"{exam} {'abnormal' if has[finding] else 'normal'}."}
        for finding, exam in CHECKS.items()
    ]
    ordered = rng.choice(exams)
    return Case(
        id=str(number),
        opening="I feel unwell.",
        question="What is it?",
        options={"A": "Measles", "B": "Flu"},
        answer="A" if has["a rash"] else "B",
        facts=[f"I {'have' if yes else 'do not have'} {finding}." for finding, yes in has.items()],
        exams=exams,
        reference=[{"exam": ordered["name"], "result": ordered["result"]}],
    )


PATIENTS = list(map(patient, range(400)))


@pytest.fixture(scope="module")
def novice(tmp_path_factory):
    """It checks one thing at random, and knows what the result means."""

    @cache
    def taught(actions):
        settings = [*TASK, f"actions={actions}", "sft.notes=0", "sft.dialogues=2400"]
        return taught_model(tmp_path_factory.mktemp(actions), PATIENTS, *settings)

    return taught


@pytest.mark.parametrize("actions", ["ask", "order"])
@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_learns_what_to_check(novice, tmp_path, preset, actions):
    config = make_config(
        *[*TASK, f"algorithm={preset}", f"actions={actions}", "train.warmup_rounds=0"],
        *["train.paths_per_step=32", "train.critic_start=1.5", "train.critic_learning_rate=0.001"],
        f"train.cases_per_round={128 if 'ppo' in preset else 32}",
        "train.actor_learning_rate=0.0005",
    )
    inputs, accuracies = Inputs(novice(actions), tmp_path, PATIENTS, PATIENTS[:1]), []
    with Runtime(config) as runtime:
        run = TrainingRun(runtime, inputs, tmp_path, config)
        # Sampled, so a lucky greedy choice proves nothing. Checking at random scores 0.625.
        while len(accuracies) < 40 and sum(accuracies[-3:]) < 3 * 0.9:
            run.update(current := run.roll_out(len(accuracies) + 1))
            run.publish(current)
            accuracies.append(current.metrics["accuracy"])
    assert accuracies[0] < 0.8
    assert sum(accuracies[-3:]) >= 3 * 0.9
