"""Whole rounds of RL on a tiny model."""

import asyncio
import json
from collections import defaultdict
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForTokenClassification

from diagtree.env.parsing import parse_reply
from diagtree.loop import Run, cases_for_round
from diagtree.models.loading import load_language_model
from diagtree.rl.atpo import Atpo
from diagtree.rl.tree import Tree
from diagtree.trainer.networks import Weights
from diagtree.utils.errors import SyncError
from helpers import SMALL_RUN, make_config, one_pack, read_lines, weights
from loops import started

pytestmark = pytest.mark.slow


@pytest.fixture
def training(request, cases, tmp_path):
    """With questions only, unless the overrides choose other actions."""

    def start(*overrides):
        warm_up = (
            []
            if {"algorithm=grpo", "algorithm=treepo"} & {*overrides}
            else ["algorithm.critic_warmup=1"]
        )
        config = make_config(*SMALL_RUN, *warm_up, "actions=ask", *overrides)
        if config.actions == "ask":
            model, world_model = request.getfixturevalue("sft_folder"), None
        else:
            model, world_model = map(request.getfixturevalue, ["agent_folder", "world_folder"])
        return started(config, model, cases[:160], cases[160:], tmp_path, world_model)

    return start


@pytest.fixture
def rounds(training):
    def played(*overrides):
        with training(*overrides) as run:
            return run.train()

    return played


def records(run, number):
    return [tree.record(number) for tree in run.batches[number].trees]


@pytest.mark.parametrize("engine", ["embedded", pytest.param("vllm", marks=pytest.mark.vllm)])
def test_the_critic_warms_up_then_each_update_reaches_the_sampler(
    rounds, engine, sft_folder, tmp_path
):
    run = rounds(
        f"engine={engine}",
        "train.actor_learning_rate=0.01",
        "train.temperature=0.7",
        f"consult.instructions.ask={'x' * 64}",  # vLLM caches only whole blocks of 32 tokens
    )
    metrics = list(run.history().values())
    assert [row["actor_steps"] for row in metrics] == [0, 1, 1]
    assert metrics[0]["kl"] == metrics[1]["kl"] == 0
    assert metrics[2]["kl"] > 0.01
    assert max(row["logprob_gap"] for row in metrics) < 1e-3
    assert len({batch.trees[0].root.value for batch in run.batches.values()}) == 3
    assert min(row["cache_hit_rate"] for row in metrics) > 0.5
    run.trainer.export(tmp_path)
    saved = load_language_model(tmp_path / "model")
    assert not torch.equal(weights(saved), weights(load_language_model(sft_folder)))
    assert AutoModelForTokenClassification.from_pretrained(tmp_path / "critic").score.weight.any()


@pytest.mark.parametrize("start", [0.0, 2.5])
def test_a_new_critic_gives_every_state_its_starting_value(training, start):
    with training(f"train.critic_start={start}") as run:
        trees = run.collect(1)
    assert {node.value for tree in trees for node in tree.nodes() if not node.terminal} == {start}


def test_search_and_credit_use_the_runs_gamma_and_value_window(training):
    with training("algorithm.gamma=0.5", "algorithm.value_tokens=2") as run:
        tree = run.train([1]).credited(2)[0]
        pack = one_pack([tree])
        values = run.trainer.networks.critic(pack).tolist()
    assert [node.value for node in pack.states] == pytest.approx(values, abs=1e-5)
    root, child = pack.states[:2]
    assert child.advantage == 0.5 * child.value - root.value


def test_a_stale_sampler_stops_training_unless_the_tolerance_allows_it(training):
    def skip_publishing(*overrides):
        with training("train.actor_learning_rate=0.01", *overrides) as run:
            run.stop_publishing()
            return run.train([2, 3]).last["logprob_gap"]

    assert skip_publishing("train.logprob_tolerance=99") > 0.1
    with pytest.raises(SyncError, match=r"log-probs differ.*given version 0 .*has version 1"):
        skip_publishing()


def test_bf16_stays_near_fp32_and_its_own_tolerance_catches_a_stale_sampler(training):
    def gap(*overrides, publish=True):
        with training("train.actor_learning_rate=0.01", *overrides) as run:
            if not publish:
                run.stop_publishing()
            run.train([2, 3])
            assert weights(run.trainer.networks.actor).dtype == torch.float32
        return run.last["logprob_gap"]

    assert gap() < 1e-4 < gap("precision=bf16") < 0.3
    assert gap("precision=bf16", "train.bf16_logprob_tolerance=99", publish=False) > 0.5
    with pytest.raises(SyncError, match="a mean of"):
        gap("precision=bf16", publish=False)


def test_in_bf16_one_batch_that_is_far_off_is_judged_with_the_rest_of_its_step(training):
    small = ["trainer.batch_tokens=1", "train.paths_per_step=999", "train.cases_per_round=32"]
    with training("precision=bf16", *small) as run:
        trees = run.credited(1)
        reply = trees[0].root.kept_children[0]
        reply.logprobs = tuple(one - 3 for one in reply.logprobs)
        assert run.trainer.update(trees, run.algorithm, 1e-4).logprob_gap > 2


@pytest.mark.parametrize("engine", ["embedded", pytest.param("vllm", marks=pytest.mark.vllm)])
def test_adapters_in_bf16_reach_the_sampler(training, engine):
    lora = ["trainer.lora_rank=4", "precision=bf16", "train.actor_learning_rate=0.02"]

    def with_the_second_unpublished():
        yield 2
        run.stop_publishing()
        yield from (3, 4)

    with training(*lora, f"engine={engine}") as run, pytest.raises(SyncError, match="a mean of"):
        run.train(with_the_second_unpublished())
    assert run.done == 3
    assert run.last["kl"] > 0.01


def test_a_tree_carries_the_version_of_the_weights_that_sampled_it(training):
    with training("train.rounds=4", "train.paths_per_step=1") as run:
        run.train()
    # The critic warms up in the first round. Then each of the six trees is a step.
    versions = [{tree.version for tree in batch.trees} for batch in run.batches.values()]
    assert versions == [{0}, {0}, {6}, {12}]
    with training("train.logprob_tolerance=99") as run:
        run.stop_publishing()
        run.train()
    assert run.trainer.weights().version == 2
    assert {tree.version for tree in run.batches[3].trees} == {0}


def test_identical_questions_in_a_tree_reach_the_patient_once(training, server):
    server.reply = lambda request: f"Said with seed {request['seed']}."
    overrides = ["train.cases_per_round=1", "train.temperature=0.3", "algorithm.bypass=1"]
    with training(*server.overrides("patient"), *overrides) as run:
        [tree] = run.collect(1)
    heard = [node.observation for node in tree.nodes() if node.observation.startswith("Said")]
    asked = [request["messages"][-1]["content"] for request in server.requests]
    assert len(heard) > len(set(heard)) == len(set(asked)) == len(asked)


def test_a_seed_repeats_a_run_bit_for_bit_and_another_changes_it(rounds):
    first, again, other = rounds(), rounds(), rounds("seed=1")
    assert (records(first, 3), first.progress.metrics) == (
        records(again, 3),
        again.progress.metrics,
    )
    assert first.progress.validations == again.progress.validations
    assert records(first, 3) != records(other, 3)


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
        ("train.decay_rounds=2", "train.decay_rounds=null", "kl"),
        ("trainer.embedding_rate=1", "trainer.embedding_rate=30", "kl"),
        ("loss.policy=0 loss.kl=0", "loss.policy=1 loss.kl=0", "kl"),
        ("loss.policy=0 loss.kl=0", "loss.policy=0 loss.kl=0 loss.entropy=1", "entropy"),
        ("loss.policy=0 loss.kl=0", "loss.policy=0 loss.kl=0 loss.answer=1", "kl"),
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
    assert rounds(*low.split()).last[measure] < rounds(*high.split()).last[measure]


def test_the_checkpoint_is_the_best_on_validation_after_the_warm_up(rounds, tmp_path):
    run = rounds("train.validate_every=1", "train.rounds=6", "train.cases_per_round=64")
    scores = {number: one.valid_reward for number, one in run.progress.validations.items()}
    checkpoint = json.loads((tmp_path / "checkpoint.json").read_text())
    assert [*scores] == [0, 2, 3, 4, 5, 6]
    assert checkpoint["valid_reward"] == scores[checkpoint["round"]] == max(scores.values())
    assert checkpoint["algorithm"]["q_variance"]["by_depth"]["0"].keys() == {"mean", "sd"}
    assert ["valid_accuracy" in row for row in rounds().history().values()] == [False, False, True]


def test_the_rise_in_belief_reaches_the_advantages_of_an_algorithm_without_values(rounds):
    def spread(weight):
        trees = rounds("algorithm=grpo", f"loss.belief_gain={weight}").batches[1].trees
        chain = Tree("", trees[0].root.children[0]).nodes()
        return len({node.advantage for node in chain})

    assert spread(0) == 1 < spread(1)


def test_when_rl_brings_nothing_the_run_says_so_and_exports_the_sft_model(
    rounds, sft_folder, tmp_path, capsys
):
    run = rounds("train.actor_learning_rate=0.05", "train.paths_per_step=1")
    assert run.summary["chosen_round"] == 0
    assert "RL brought nothing" in capsys.readouterr().err
    saved = load_language_model(tmp_path / "model")
    assert torch.equal(weights(saved), weights(load_language_model(sft_folder)))


def test_a_worse_policy_does_not_replace_the_checkpoint(training, tmp_path):
    with training("train.validate_every=1") as run:
        good = run.train([2]).last
        kept = (tmp_path / "model/model.safetensors").read_bytes()
        torch.nn.init.zeros_(run.trainer.networks.actor.model.model.norm.weight)
        run.rollout.publish(Weights(version=99))
        assert run.train([3]).last["valid_accuracy"] < good["valid_accuracy"]
    assert (tmp_path / "model/model.safetensors").read_bytes() == kept


@pytest.mark.parametrize("count", [1, 5])
def test_a_sample_of_each_rounds_trees_is_saved(rounds, cases, tmp_path, count):
    run = rounds(f"train.saved_trees={count}")
    saved = read_lines(tmp_path / "trees/round-0003.jsonl")
    truths = {case.id: case.truth for case in cases}
    assert [tree.pop("truth") for tree in saved] == [truths[tree["case"]] for tree in saved]
    assert saved == json.loads(json.dumps(records(run, 3)[:count]))
    assert saved[0]["nodes"][0]["observation"].startswith("I am a ")


def test_an_outage_costs_its_tree_and_is_never_trained_on(training, server):
    def reply(request):
        return (503, "OUTAGE", {}) if "a cough" in request["messages"][0]["content"] else "No."

    server.reply = reply
    patient = server.overrides("patient", retries=0)
    with training(*patient, "train.cases_per_round=12", "consult.max_failed_share=0.9") as run:
        trees = run.train([1]).batches[1].trees
    assert 0 < run.last["failed"] == 12 - len(trees)
    assert "OUTAGE" not in str(records(run, 1))
    assert "a cough" not in str([tree.root.observation for tree in trees])


@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_tree_that_waits_for_its_patient_holds_up_no_other(
    sft_folder, cases, tmp_path, concurrency
):
    config = make_config("actions=ask", f"consult.concurrency={concurrency}", "engine.cache_gb=0.1")
    asked = []

    class FirstIsSlow:
        async def respond(self, chart, question, seed):
            for _ in range(3000 if chart.facts == cases[0].facts and len(asked) < 4 else 0):
                await asyncio.sleep(0)
            asked.append(chart.facts == cases[0].facts)
            return "I do not have a fever."

    with started(config, sft_folder, cases[:2], [], tmp_path) as run:
        worker = run.rollout.worker
        worker.env = replace(worker.env, patient=FirstIsSlow())
        run.rollout.collect(cases[:2], 1, Atpo(config.algorithm, 16))
    assert asked == sorted(asked, reverse=concurrency == 1)
    assert len(set(asked)) == 2


def test_a_tree_is_one_patient_whose_missing_results_come_from_the_world_model(rounds, cases):
    def results(*overrides):
        run = rounds("actions=both", "train.leaf_budget=32", "algorithm.bypass=1", *overrides)
        seen = defaultdict(list)
        for tree in records(run, 3):
            for node in tree["nodes"]:
                if "source" in node:
                    exam = parse_reply(node["reply"]).text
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
        trees = run.train([1]).batches[1].trees
    assert 0 < run.last["failed"] == 6 - len(trees)


def test_grpo_trains_the_actor_from_the_first_round_with_no_critic(rounds, tmp_path):
    run = rounds("algorithm=grpo", "train.actor_learning_rate=0.003")
    assert [row["actor_steps"] for row in run.history().values()] == [1, 1, 1]
    assert run.history()[2]["kl"] > 0
    assert {node["value"] for tree in records(run, 1) for node in tree["nodes"]} == {None}
    assert not (tmp_path / "critic/config.json").exists()


def test_rounds_go_through_every_case_before_any_repeats():
    seen = [case for number in range(1, 9) for case in cases_for_round(range(12), 3, number, 0)]
    assert sorted(seen[:12]) == sorted(seen[12:]) == list(range(12))
    assert seen[:12] != seen[12:]
    assert len(cases_for_round(range(2), 3, 5, 0)) == 2


def test_redrawn_cases_keep_their_answer_and_repeat_with_the_round(cases, tmp_path):
    def drawn(share):
        return Run(make_config(f"train.redraw={share}"), cases, [], tmp_path).cases_for(2)

    pairs = list(zip(drawn(0), drawn(0.5), strict=True))
    assert all(real in cases for real, _ in pairs)
    assert all((real.id, real.truth) == (made.id, made.truth) for real, made in pairs)
    assert sum(real != made for real, made in pairs) / len(pairs) == pytest.approx(0.5, abs=0.15)
    assert drawn(0.5) == [made for _, made in pairs]


def test_passes_end_a_small_sets_run_sooner_and_its_rate_falls_by_then(cases, tmp_path):
    settings = ["train.rounds=40", "train.decay_rounds=40", "train.cases_per_round=10"]
    settings.append("algorithm=grpo")
    run = Run(make_config(*settings, "train.passes=2"), cases[:55], [], tmp_path)
    assert (run.config.train.rounds, run.share_left(6)) == (10, 0.5)
    for passes in ("null", 9):
        config = make_config(*settings, f"train.passes={passes}")
        assert Run(config, cases[:55], [], tmp_path).config == config
    warming = make_config(*settings, "algorithm=atpo", "train.passes=1")
    assert Run(warming, cases[:9], [], tmp_path).config.train.rounds == 3 + 1
