"""Whole rounds of RL on a tiny model."""

import asyncio
import json
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForTokenClassification

from diagtree.env.environment import Environment
from diagtree.env.replies import parse_reply
from diagtree.inference.runtime import Runtime
from diagtree.loop import TrainingRun
from diagtree.models.loading import load_language_model
from diagtree.rl.atpo import Atpo
from diagtree.rollout.value import ValueEstimator
from diagtree.rollout.worker import RolloutWorker, Inputs, cases_for_round, roll_out
from diagtree.trainer.policy import PolicyTrainer
from diagtree.utils.errors import SyncError
from helpers import SMALL_RUN, make_config, one_pack, play, read_lines, weights


@pytest.fixture
def training(request, cases, tmp_path):
    """With questions only, unless the overrides choose other actions."""

    @contextmanager
    def start(*overrides):
        warm_up = (
            []
            if {"algorithm=grpo", "algorithm=treepo"} & {*overrides}
            else ["algorithm.critic_warmup=1"]
        )
        config = make_config(*SMALL_RUN, *warm_up, "actions=ask", *overrides)
        if config.actions == "ask":
            folders = request.getfixturevalue("sft_folder"), tmp_path
        else:
            folders = map(request.getfixturevalue, ["agent_folder", "world_folder"])
        with Runtime(config) as runtime:
            yield TrainingRun(runtime, Inputs(*folders, cases[:160], cases[160:]), tmp_path, config)

    return start


@pytest.fixture
def rounds(training):
    def played(*overrides):
        with training(*overrides) as run:
            return [play(run, number) for number in (1, 2, 3)]

    return played


def records(current):
    return [tree.record(current.number) for tree in current.rollout.trees]


@pytest.mark.parametrize("engine", ["embedded", pytest.param("vllm", marks=pytest.mark.vllm)])
def test_the_critic_warms_up_then_each_update_reaches_the_sampler(
    rounds, engine, sft_folder, tmp_path
):
    played = rounds(
        f"engine={engine}",
        "train.actor_learning_rate=0.01",
        "train.temperature=0.7",
        f"consult.instructions.ask={'x' * 64}",  # vLLM caches only whole blocks of 32 tokens
    )
    metrics = [current.metrics for current in played]
    assert [row["actor_steps"] for row in metrics] == [0, 1, 1]
    assert metrics[0]["kl"] == metrics[1]["kl"] == 0
    assert metrics[2]["kl"] > 0.01
    assert max(row["logprob_gap"] for row in metrics) < 1e-3
    assert len({current.rollout.trees[0].root.value for current in played}) == 3
    assert min(row["cache_hit_rate"] for row in metrics) > 0.5
    saved = load_language_model(tmp_path / "model")
    assert not torch.equal(weights(saved), weights(load_language_model(sft_folder)))
    assert AutoModelForTokenClassification.from_pretrained(tmp_path / "critic").score.weight.any()


@pytest.mark.parametrize("start", [0.0, 2.5])
def test_a_new_critic_gives_every_state_its_starting_value(training, start):
    with training(f"train.critic_start={start}") as run:
        trees = run.roll_out(1).rollout.trees
    assert {node.value for tree in trees for node in tree.nodes() if not node.terminal} == {start}


def test_search_and_credit_use_the_runs_gamma_and_value_window(training):
    with training("algorithm.gamma=0.5", "algorithm.value_tokens=2") as run:
        play(run, 1)
        tree = run.roll_out(2).rollout.trees[0]
        pack = one_pack([tree])
        values = run.crew.updater.critic(pack).tolist()
    assert [node.value for node in pack.states] == pytest.approx(values, abs=1e-5)
    root, child = pack.states[:2]
    assert child.advantage == 0.5 * child.value - root.value


def test_a_stale_sampler_stops_training_unless_the_tolerance_allows_it(training):
    def skip_publishing(*overrides):
        with training("train.actor_learning_rate=0.01", *overrides) as run:
            run.update(run.roll_out(2))
            run.update(current := run.roll_out(3))
        return current.metrics["logprob_gap"]

    assert skip_publishing("train.logprob_tolerance=99") > 0.1
    with pytest.raises(SyncError, match="log-probs differ"):
        skip_publishing()


def test_bf16_stays_near_fp32_and_its_own_tolerance_catches_a_stale_sampler(training):
    def gap(*overrides, publish=True):
        with training("train.actor_learning_rate=0.01", *overrides) as run:
            run.update(current := run.roll_out(2))
            if publish:
                run.publish(current)
            run.update(current := run.roll_out(3))
            assert weights(run.crew.updater.actor).dtype == torch.float32
        return current.metrics["logprob_gap"]

    assert gap() < 1e-4 < gap("precision=bf16") < 0.3
    assert gap("precision=bf16", "train.bf16_logprob_tolerance=99", publish=False) > 0.5
    with pytest.raises(SyncError, match="a mean of"):
        gap("precision=bf16", publish=False)


@pytest.mark.parametrize("engine", ["embedded", pytest.param("vllm", marks=pytest.mark.vllm)])
def test_adapters_in_bf16_reach_the_sampler(training, engine):
    lora = ["trainer.lora_rank=4", "precision=bf16", "train.actor_learning_rate=0.02"]
    with training(*lora, f"engine={engine}") as run:
        play(run, 2)
        run.update(current := run.roll_out(3))
        assert current.metrics["kl"] > 0.01
        with pytest.raises(SyncError, match="a mean of"):
            run.update(run.roll_out(4))  # nothing was published


def test_identical_questions_in_a_tree_reach_the_patient_once(training, server):
    server.reply = lambda request: f"Said with seed {request['seed']}."
    overrides = ["train.cases_per_round=1", "train.temperature=0.3", "algorithm.bypass=1"]
    with training(*server.overrides("patient"), *overrides) as run:
        [tree] = run.roll_out(1).rollout.trees
    heard = [node.observation for node in tree.nodes() if node.observation.startswith("Said")]
    asked = [request["messages"][-1]["content"] for request in server.requests]
    assert len(heard) > len(set(heard)) == len(set(asked)) == len(asked)


def test_a_seed_repeats_a_run_bit_for_bit_and_another_changes_it(rounds):
    first, again, other = rounds()[-1], rounds()[-1], rounds("seed=1")[-1]
    assert (records(first), first.metrics) == (records(again), again.metrics)
    assert records(first) != records(other)


@pytest.mark.parametrize(
    ("low", "high", "measure"),
    [
        ("train.cases_per_round=2", "train.cases_per_round=8", "tokens_generated"),
        ("algorithm.candidates=2", "algorithm.candidates=5", "tokens_generated"),
        (
            "train.leaf_budget=4 algorithm.bypass=1",
            "train.leaf_budget=64 algorithm.bypass=1",
            "paths",
        ),
        ("train.temperature=0.5", "train.temperature=1.5", "entropy"),
        ("train.paths_per_step=999", "train.paths_per_step=1", "actor_steps"),
        ("algorithm.critic_warmup=2", "algorithm.critic_warmup=0", "kl"),
        ("train.actor_learning_rate=0.00001", "train.actor_learning_rate=0.001", "kl"),
        ("train.warmup_rounds=50", "train.warmup_rounds=0", "kl"),
        ("algorithm=treepo train.leaf_budget=2", "algorithm=treepo train.leaf_budget=16", "paths"),
        ("algorithm=treepo", "algorithm=treepo algorithm.candidates=8", "tokens_generated"),
        ("algorithm=atpo_plus", "algorithm=atpo_plus algorithm.tau=-9", "paths"),
        ("algorithm=atpo_plus", "algorithm=atpo_plus algorithm.value=both", "critic_loss"),
        ("algorithm=grpo algorithm.group=2", "algorithm=grpo algorithm.group=5", "paths"),
        ("actions=both reward.price=0.01", "actions=both reward.price=0", "reward"),
        ("actions=both exams.budget=20", "actions=both", "cost"),
        (
            "train.critic_start=-2 train.paths_per_step=1 train.critic_learning_rate=0.003",
            "train.critic_start=-2 train.paths_per_step=1 train.critic_learning_rate=0.00001",
            "critic_loss",
        ),
    ],
)
def test_a_setting_moves_what_it_should(rounds, low, high, measure):
    assert rounds(*low.split())[-1].metrics[measure] < rounds(*high.split())[-1].metrics[measure]


def test_the_checkpoint_is_the_best_on_validation_after_the_warm_up(rounds, tmp_path):
    ruinous = [
        "train.validate_every=1",
        "train.actor_learning_rate=0.004",
        "train.paths_per_step=1",
    ]
    scores = {c.number: c.metrics.get("valid_reward") for c in rounds(*ruinous)}
    checkpoint = json.loads((tmp_path / "checkpoint.json").read_text())
    assert scores.pop(1) is None
    assert checkpoint["valid_reward"] == scores[checkpoint["round"]] == max(scores.values())
    assert checkpoint["algorithm"]["q_variance"]["by_depth"]["0"].keys() == {"mean", "sd"}
    assert ["valid_accuracy" in c.metrics for c in rounds()] == [False, False, True]


def test_a_worse_policy_does_not_replace_the_checkpoint(training, tmp_path):
    with training("train.validate_every=1") as run:
        good = play(run, 2)
        kept = (tmp_path / "model/model.safetensors").read_bytes()
        torch.nn.init.zeros_(run.crew.updater.actor.model.model.norm.weight)
        run.publish(good)
        run.validate(worse := run.roll_out(3))
        assert worse.metrics["valid_accuracy"] < good.metrics["valid_accuracy"]
    assert (tmp_path / "model/model.safetensors").read_bytes() == kept


@pytest.mark.parametrize("count", [1, 5])
def test_a_sample_of_each_rounds_trees_is_saved(rounds, cases, tmp_path, count):
    last = rounds(f"train.saved_trees={count}")[-1]
    saved = read_lines(tmp_path / "trees/round-0003.jsonl")
    truths = {case.id: case.truth for case in cases}
    assert [tree.pop("truth") for tree in saved] == [truths[tree["case"]] for tree in saved]
    assert saved == json.loads(json.dumps(records(last)[:count]))
    assert saved[0]["nodes"][0]["observation"].startswith("I am a ")


def test_an_outage_costs_its_tree_and_is_never_trained_on(training, server):
    def reply(request):
        return (503, "OUTAGE", {}) if "a cough" in request["messages"][0]["content"] else "No."

    server.reply = reply
    patient = server.overrides("patient", retries=0)
    with training(*patient, "train.cases_per_round=12", "consult.max_failed_share=0.9") as run:
        current = play(run, 1)
    assert 0 < current.metrics["failed"] == 12 - len(current.rollout.trees)
    assert "OUTAGE" not in str(records(current))
    assert "a cough" not in str([tree.root.observation for tree in current.rollout.trees])


@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_tree_that_waits_for_its_patient_holds_up_no_other(sft_folder, cases, concurrency):
    config = make_config("actions=ask", f"consult.concurrency={concurrency}", "engine.cache_gb=0.1")
    asked = []

    class FirstIsSlow:
        async def respond(self, chart, question, seed):
            for _ in range(3000 if chart.facts == cases[0].facts and len(asked) < 4 else 0):
                await asyncio.sleep(0)
            asked.append(chart.facts == cases[0].facts)
            return "I do not have a fever."

    with Runtime(make_config()) as runtime:
        doctor = runtime.start_doctor(sft_folder, config, 1.0)
        world = replace(Environment.open(config), patient=FirstIsSlow())
        critic = ValueEstimator(PolicyTrainer(sft_folder, config), config)
        explorer = RolloutWorker(doctor, world, critic)
        runtime.run(roll_out(explorer, cases[:2], 1, Atpo(config.algorithm, 16), config.consult))
    assert asked == sorted(asked, reverse=concurrency == 1)
    assert len(set(asked)) == 2


def test_a_tree_is_one_patient_whose_missing_results_come_from_the_world_model(rounds, cases):
    def results(*overrides):
        last = rounds("actions=both", "train.leaf_budget=32", "algorithm.bypass=1", *overrides)[-1]
        seen = defaultdict(list)
        for tree in records(last):
            for node in tree["nodes"]:
                if "source" in node:
                    exam = parse_reply(node["reply"]).exam
                    seen[tree["case"], exam].append((node["source"], node["observation"]))
        return seen

    recorded = {(case.id, exam.name): exam.result for case in cases for exam in case.exams}
    seen = results()
    assert all(len(set(orders)) == 1 for orders in seen.values())
    assert max(len(orders) for key, orders in seen.items() if key not in recorded) > 1
    for key, [(source, observation), *_] in seen.items():
        assert source == ("record" if key in recorded else "world_model")
        assert observation.endswith(recorded.get(key, ""))
    assert results() == seen

    def sources(*overrides):
        return {source for orders in results(*overrides).values() for source, _ in orders}

    assert sources("lab.use_record=false") == {"world_model"}
    assert sources("lab=record") == {"record", "unavailable"}


def test_a_judges_outage_costs_its_tree_and_gives_no_reward(training, server):
    server.reply = lambda request: "Hmm" if "Chest X-ray" in str(request) else '{"pairs": []}'
    judge = server.overrides("judge", retries=0)
    with training("actions=both", "lab=record", *judge, "consult.max_failed_share=1") as run:
        current = play(run, 1)
    assert 0 < current.metrics["failed"] == 6 - len(current.rollout.trees)


def test_grpo_trains_the_actor_from_the_first_round_with_no_critic(rounds, tmp_path):
    played = rounds("algorithm=grpo", "train.actor_learning_rate=0.003")
    assert [current.metrics["actor_steps"] for current in played] == [1, 1, 1]
    assert played[1].metrics["kl"] > 0
    assert {node["value"] for tree in records(played[0]) for node in tree["nodes"]} == {None}
    assert not (tmp_path / "critic/config.json").exists()


def test_rounds_go_through_every_case_before_any_repeats():
    seen = [case for number in range(1, 9) for case in cases_for_round(range(12), 3, number, 0)]
    assert sorted(seen[:12]) == sorted(seen[12:]) == list(range(12))
    assert seen[:12] != seen[12:]
    assert len(cases_for_round(range(2), 3, 5, 0)) == 2
