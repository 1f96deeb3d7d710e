"""The benchmarks' baselines do the same work as we do. Nothing here is timed."""

import json
import subprocess
import sys

import pytest
import torch

from benchmarks.arithmetic import token_counts, useful_flops
from benchmarks.audit import audit
from benchmarks.designs import Ours, Reference
from benchmarks.figures import summary
from benchmarks.workloads import Workload
from diagtree.rl.tree import Decision, Node, Tree
from diagtree.utils.concurrency import Runtime
from helpers import ROOT, make_config, random_model, weights


@pytest.mark.parametrize("algorithm", ["atpo", "atpo_released"])
def test_the_references_design_grows_our_trees_and_learns_our_weights(
    sft_folder, cases, algorithm, monkeypatch
):
    monkeypatch.setattr("diagtree.trainer.policy._WORTH_PACKING_AGAIN", 0)
    branching = [f"algorithm={algorithm}", "algorithm.bypass=0.5", "train.leaf_budget=32"]
    config = make_config(
        "actions=ask", "engine.cache_gb=0.1", *branching, "trainer.batch_tokens=300"
    )
    with Runtime() as runtime:
        designs = [
            kind(Workload(sft_folder, cases[:6], config), runtime) for kind in (Ours, Reference)
        ]
        start = weights(designs[0].trainer.reference)
        for _ in range(2):
            ours, theirs = (
                [n for t in one.play().batch.trees for n in t.nodes()] for one in designs
            )
            assert [node.reply for node in ours] == [node.reply for node in theirs]
            assert [n.advantage for n in ours] == pytest.approx(
                [n.advantage for n in theirs], abs=1e-3
            )
    ours, theirs = (weights(one.trainer.networks.actor) - start for one in designs)
    assert (ours - theirs).norm() < 0.02 * ours.norm()


def test_a_timed_round_is_never_validated_and_writes_nothing(
    sft_folder, cases, tmp_path, monkeypatch
):
    config = make_config("actions=ask", "engine.cache_gb=0.1", "train.validate_every=1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("diagtree.rollout.worker.RolloutWorker.consult")
    with Runtime() as runtime:
        played = Ours(Workload(sft_folder, cases[:2], config), runtime).play()
    assert [tree.case for tree in played.batch.trees] == [case.id for case in cases[:2]]
    assert list(tmp_path.iterdir()) == []


def test_tokens_and_operations_are_counted_once():
    leaves = [Node(reply_tokens=reply, terminal=True) for reply in [(4, 5), (6,)]]
    trees = [Tree("", Node(observation_tokens=(1, 2, 3), children=leaves, visits=2))]
    assert token_counts(trees) == {
        "paths": 2,
        "flat_tokens": 9,
        "packed_tokens": 6,
        "token_ratio": 1.5,
    }
    # A layer has 128 * (128 + 64 + 64 + 128 + 3 * 64) = 73,728 weights, and there are 2.
    # The tokens see 1 + 2 + 3 + 4 + 5 + 4 = 19 keys, at 4 * 128 operations a layer.
    forward, head = 2 * 2 * 73728 * 6 + 2 * 4 * 128 * 19, 2 * 96 * 128 * 3
    critic = 2 * 2 * 73728 * 3 + 2 * 4 * 128 * 6  # on the prompt alone
    assert useful_flops(random_model("qwen3"), trees) == 4 * (forward + head) + 3 * critic


def test_the_audit_reads_calibration_and_waste_from_saved_trees():
    def tree(value, target, decision):
        kept = Node(reply_tokens=(1,), terminal=True, advantage=0.0)
        pruned = Node(reply_tokens=(1, 2, 3), value=9.0, kept=False)
        root = Node(value=value, target=target, decision=decision, children=[kept, pruned])
        return Tree("", root).record(1)

    figures = audit([tree(2.0, 0.0, Decision.PRUNE), tree(4.0, 4.0, Decision.BRANCH)])
    assert (figures["value less return"], figures["variance explained"]) == (1, 0.75)
    assert (figures["tokens not trained on"], figures["states: branch"]) == (0.75, 0.5)


def test_a_figure_is_its_median_with_the_spread_apart():
    assert summary({"speedup": [9.0, 2.0, 3.0]}) == {"speedup": 3.0, "spreads": {"speedup": [2, 9]}}


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="run the command itself")
def test_the_gpu_command_runs_at_toy_size_with_only_torch_transformers_and_peft():
    script = """
import sys
from importlib.metadata import distribution, packages_distributions
from packaging.requirements import Requirement

def with_needs(name):
    own = distribution(name)
    needs = map(Requirement, own.requires or [])
    wanted = [one.name for one in needs if not one.marker or one.marker.evaluate({"extra": ""})]
    return {own.name}.union(*map(with_needs, wanted))

present = with_needs("peft") - {"pydantic"} | {"diagtree"}  # not every release needs pydantic
absent = [name for name, owners in packages_distributions().items() if present.isdisjoint(owners)]
assert {"deepspeed", "pydantic", "pytest"} <= set(absent)
sys.modules |= {name: None for name in absent if name not in [*sys.modules, "benchmarks"]}
from benchmarks import gpu
gpu.main(gpu.Qwen3Config(vocab_size=999, hidden_size=32, intermediate_size=32, num_hidden_layers=1,
                         num_attention_heads=1, num_key_value_heads=1, head_dim=32), repeats=1)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout, done.stderr
    figures = {k: v for line in done.stdout.splitlines() for k, v in json.loads(line).items()}
    assert [name for name, check in figures["checks"].items() if not check["passed"]] == [
        "flex_attention_is_used"
    ]
    assert done.returncode == 1
    assert figures["short"]["token_ratio"] > figures["long"]["token_ratio"] > 1
    assert figures["whole_rounds"].startswith("not run")
