"""Endpoints and engines failing in the middle of training."""

import json
import time
import zlib
from collections import Counter
from tempfile import mkdtemp

import psutil
import pytest

from diagtree.trainer.networks import Weights
from diagtree.utils.errors import DivergenceError, OutageError
from helpers import SMALL_RUN, make_config
from loops import started

FAULTS = {
    "timeout": lambda: time.sleep(3) or "OUTAGE",
    "429": lambda: (429, "OUTAGE", {"Retry-After": "0"}),
    "500": lambda: (500, "OUTAGE", {}),
    "page": lambda: (200, "<html>OUTAGE</html>", {}),
    "error as success": lambda: (200, '{"error": "OUTAGE"}', {}),
    "empty": lambda: "",
}


def honest(request):
    if request["model"] != "judge":
        return {"patient": "I do not have a fever.", "lab": "Normal."}[request["model"]]
    return '{"pairs": []}' if '"pairs"' in request["messages"][0]["content"] else "Yes."


@pytest.fixture
def trained(agent_folder, cases, server, tmp_path):
    """The trees of three rounds, with the patient, the lab and the judge all remote."""
    unaided = [case.model_copy(update={"options": {}, "answer": case.truth}) for case in cases]

    def train(reply, retries, *overrides):
        server.reply, patience = reply, {"timeout": 2.0, "retries": retries}
        remote = [
            override
            for role in ("patient", "lab", "judge")
            for override in server.overrides(role, model=role, **patience)
        ]
        settings = [
            "algorithm=atpo_plus",
            f"judge.cache={mkdtemp(dir=tmp_path)}",
            "train.actor_learning_rate=1e-30",
        ]
        config = make_config(*SMALL_RUN, *remote, *settings, "train.cases_per_round=15", *overrides)
        with started(config, agent_folder, unaided[:30], unaided[30:40], tmp_path) as run:
            run.train()
        trees = {
            (number, tree.case): [
                (n.reply, n.observation, n.reward) for n in tree.nodes(pruned=True)
            ]
            for number, batch in run.batches.items()
            for tree in batch.trees
        }
        return trees, sum(row["failed"] for row in run.history().values())

    return train


def test_with_a_fifth_of_calls_failing_each_tree_is_as_without_or_is_dropped_and_counted(trained):
    met, sent = Counter(), Counter()

    def flaky(request):
        sent[text := json.dumps(request)] += 1
        draw = zlib.crc32(f"{sent[text]} {text}".encode()) % (5 * len(FAULTS))
        if draw >= len(FAULTS):
            return honest(request)
        met.update([fault := list(FAULTS)[draw], request["model"]])
        return FAULTS[fault]()

    calm = "algorithm.tau=1e9"  # or a dropped tree would change where later ones branch
    expected, _ = trained(honest, 0, calm)
    assert trained(flaky, 9, calm) == (expected, 0)
    assert met.keys() == {*FAULTS, "patient", "lab", "judge"}
    trees, failed = trained(flaky, 1, calm, "consult.max_failed_share=0.9")
    assert 0 < failed == len(expected) - len(trees)
    assert trees == {key: expected[key] for key in trees}
    with pytest.raises(OutageError, match=r"validation: stopped after 3 of 10 cases failed"):
        trained(flaky, 0)


def test_a_model_that_has_diverged_stops_the_search_with_a_message(sft_folder, cases, tmp_path):
    config = make_config(*SMALL_RUN, "actions=ask", "algorithm=grpo")
    with started(config, sft_folder, cases, cases[:2], tmp_path) as run:
        run.trainer.networks.actor.model.model.norm.weight.data.fill_(3e38)
        run.rollout.publish(Weights(version=1))
        with pytest.raises(DivergenceError, match="not finite; try a lower learning rate"):
            run.collect(1)


@pytest.mark.vllm
def test_a_dead_vllm_engine_is_started_again_with_the_current_weights(
    sft_folder, cases, tmp_path, server, capsys
):
    doomed = []

    def reply(request):
        while doomed:
            doomed.pop().kill()
        return "No."

    server.reply = reply
    settings = ["engine=vllm", "algorithm=grpo", "train.actor_learning_rate=0.01"]
    config = make_config(*SMALL_RUN, "actions=ask", *settings, *server.overrides("patient"))
    others = set(psutil.Process().children())

    def with_a_death():
        yield 1
        ours = set(psutil.Process().children()) - others
        doomed.extend(process for process in ours if "EngineCor" in process.name())
        yield 2

    with started(config, sft_folder, cases, cases[:2], tmp_path) as run:
        metrics = run.train(with_a_death()).last
    assert capsys.readouterr().err.count("the vLLM engine has died") == 1
    assert (metrics["failed"], metrics["kl"] > 0.01, metrics["logprob_gap"] < 1e-3) == (0, 1, 1)
