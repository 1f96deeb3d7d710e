"""Each preset learns a small task on a real model: of four things to check, only one tells."""

import random

import pytest

from diagtree.data.case import Case
from helpers import PRESETS, make_config, teach_model
from loops import started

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
def novice(made_once):
    """It checks one thing at random, and knows what the result means."""

    def taught(actions):
        settings = [*TASK, f"actions={actions}", "sft.notes=0", "sft.dialogues=2400"]
        return made_once(f"novice-{actions}", teach_model, PATIENTS, *settings) / "trained"

    return taught


@pytest.mark.parametrize("actions", ["ask", "order"])
@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_learns_what_to_check(novice, tmp_path, preset, actions):
    config = make_config(
        *[*TASK, f"algorithm={preset}", f"actions={actions}", "train.warmup_rounds=0"],
        *["train.paths_per_step=32", "train.critic_start=1.5", "train.critic_learning_rate=0.001"],
        f"train.cases_per_round={128 if 'ppo' in preset else 32}",
        *["train.actor_learning_rate=0.0005", "train.validate_every=99", "train.saved_trees=0"],
    )
    accuracies = []

    def until_learnt():
        # Sampled, so a lucky greedy choice proves nothing. Checking at random scores 0.625.
        while len(accuracies) < 40 and sum(accuracies[-3:]) < 3 * 0.9:
            yield run.done + 1
            accuracies.append(run.last["accuracy"])

    with started(config, novice(actions), PATIENTS, PATIENTS[:1], tmp_path) as run:
        run.train(until_learnt())
    assert accuracies[0] < 0.8
    assert sum(accuracies[-3:]) >= 3 * 0.9
