"""Training on two Ray nodes. `test_cluster.py` runs these, in a namespace with only loopback."""

import os
import signal
import socket
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import astuple
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import numpy as np
import psutil
import pytest
import ray
from transformers import AutoModelForCausalLM, AutoModelForTokenClassification

from diagtree.cluster import files
from diagtree.cluster.connection import attach
from diagtree.cluster.ranks import Ranks
from diagtree.cluster.trainers import RayTrainer, supervised_on_ray
from diagtree.cluster.workers import WorkerPool
from diagtree.models.loading import load_language_model
from diagtree.rollout.worker import Inputs
from diagtree.trainer.policy import PolicyTrainer
from diagtree.trainer.supervised import SupervisedTrainer, fit
from diagtree.utils.concurrency import Runtime
from diagtree.utils.errors import DiagtreeError, SyncError
from helpers import SMALL_RUN, fitted, make_config, random_model, random_tree, state_of, weights
from loops import started
from projects import BIN, wait_until
from servers import running

ADDRESS = "127.0.0.2:6379"
ON_RAY = ["cluster=ray", f"cluster.address={ADDRESS}"]
ATPO = [*SMALL_RUN, "actions=ask", "algorithm.critic_warmup=1", "train.critic_start=1.0"]


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    """Two nodes of two CPUs, each started in an empty folder."""
    assert [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == ["lo"]
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").touch()
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_TOKEN": uuid4().hex}
    os.environ |= {"RAY_worker_niceness": "0"}  # or other tests would starve the actors
    start = [BIN / "ray", "start", "--block", "--num-cpus=2", "--object-store-memory=300000000"]
    head = ["--head", "--include-dashboard=false", "--node-ip-address=127.0.0.2"]
    with ExitStack() as stack:
        # Or `auto` would name this cluster ever after. It must be short, for the sockets in it.
        os.environ["RAY_TMPDIR"] = stack.enter_context(TemporaryDirectory(prefix="ray"))
        patient = os.environ | {"HOME": str(home), "RAY_NUM_REDIS_GET_RETRIES": "120"}
        for role in (head, [f"--address={ADDRESS}", "--node-ip-address=127.0.0.3"]):
            folder = tmp_path_factory.mktemp("node")
            stack.enter_context(running([*start, *role], cwd=folder, env=patient))
        wait_until(lambda: time.sleep(0.5) or len(processes("raylet")) == 2, seconds=120)
        handler = signal.getsignal(signal.SIGTERM)
        attach(make_config(*ON_RAY).cluster)
        assert signal.getsignal(signal.SIGTERM) is handler
        wait_until(lambda: time.sleep(0.2) or len(ray.nodes()) == 2, seconds=120)
        yield
        ray.shutdown()


def processes(name):
    """This cluster's processes of that kind."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.name().startswith(name) and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@pytest.fixture(scope="module")
def trees(sft_folder, cases, tmp_path_factory):
    config, folder = make_config(*ATPO), tmp_path_factory.mktemp("local")
    with started(config, sft_folder, cases, cases[:2], folder) as run:
        return run.credited(1)


@pytest.fixture
def algorithm():
    return make_config(*ATPO).new_algorithm()


@pytest.fixture
def no_shared_disk(monkeypatch):
    """No actor finds the driver's files where the driver has them."""

    def all_distant(path, access, actors, wait):
        other_files = {path / "absent": 0}
        assert not any(wait([one.sees.remote(path, other_files, access) for one in actors]))
        return actors

    monkeypatch.setattr(files, "_distant", all_distant)
    monkeypatch.setattr(files, "CHUNK_BYTES", 2**18)


def joined(arrays, prefix):
    return np.concatenate([arrays[k].ravel() for k in sorted(arrays) if k.startswith(prefix)])


def gap(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


class TestRanks:
    @pytest.fixture(scope="class")
    @classmethod
    def held(cls):
        with closing(Ranks(make_config(*ON_RAY).cluster, 1)) as ranks:
            yield ranks

    @pytest.fixture
    def both(self, held, sft_folder):
        def start(*overrides):
            config = make_config(*ATPO, "trainer.max_grad_norm=1e6", *overrides)
            return RayTrainer(held, sft_folder, config), PolicyTrainer(sft_folder, config)

        return start

    @pytest.mark.parametrize("stage", [0, 1, 2, 3])
    @pytest.mark.parametrize(("count", "tokens"), [(1, 4096), (5, 60)])
    def test_two_ranks_with_uneven_batches_or_none_give_one_processs_gradient(
        self, both, algorithm, trees, stage, count, tokens
    ):
        """A first step leaves a tenth of the gradient in AdamW. The critic's second has more."""
        small = [
            f"trainer.batch_tokens={tokens}",
            "train.paths_per_step=999",
            "train.logprob_tolerance=9",
        ]
        ranks, alone = both(f"trainer.zero_stage={stage}", *small)
        for rate in (0.0, 1e-4):
            theirs, ours = (one.update(trees[:count], algorithm, rate) for one in (alone, ranks))
        assert astuple(ours) == pytest.approx(astuple(theirs), abs=1e-4)
        ours, theirs = state_of(ranks), state_of(alone)
        for model in ("actor", "critic"):
            gradients = joined(ours[model], "exp_avg/"), joined(theirs[model], "exp_avg/")
            print(f"{model}: relative gap {gap(*gradients):.1e}")
            assert gap(*gradients) < 1e-5

    @pytest.mark.parametrize("stage", [0, 2])
    def test_two_ranks_give_one_processs_gradient_to_adapters_in_bf16(
        self, both, algorithm, trees, stage
    ):
        narrow = ["precision=bf16", "trainer.lora_rank=4", "train.paths_per_step=999"]
        ranks, alone = both(f"trainer.zero_stage={stage}", "trainer.batch_tokens=60", *narrow)
        for rate in (0.0, 1e-4):
            for one in (alone, ranks):
                one.update(trees[:5], algorithm, rate)
        ours, theirs = state_of(ranks), state_of(alone)
        for model in ("actor", "critic"):
            assert all(".lora_" in name or "score" in name for name in ours[model] if "." in name)
            assert gap(joined(ours[model], "exp_avg/"), joined(theirs[model], "exp_avg/")) < 0.03

    @pytest.mark.parametrize("stage", [1, 3])
    def test_ranks_continue_one_processs_checkpoint_and_export_whole_models(
        self, both, algorithm, trees, stage, tmp_path, request
    ):
        if stage == 3:
            request.getfixturevalue("no_shared_disk")
        settings = ["train.logprob_tolerance=99", "trainer.gradient_checkpointing=true"]
        ranks, alone = both(f"trainer.zero_stage={stage}", *settings)
        alone.update(trees, algorithm, 1e-3)
        alone.save(tmp_path / "checkpoint")
        ranks.restore(tmp_path / "checkpoint")
        before = weights(alone.networks.actor), weights(alone.networks.critic)
        for one in (alone, ranks):
            one.update(trees[:3], algorithm, 1e-3)
        ranks.export(tmp_path)
        kinds = {"model": AutoModelForCausalLM, "critic": AutoModelForTokenClassification}
        for (_, network), (folder, kind), start in zip(
            alone.networks.named(), kinds.items(), before, strict=True
        ):
            loaded, report = kind.from_pretrained(tmp_path / folder, output_loading_info=True)
            assert not any(report.values())
            assert gap(weights(loaded) - start, weights(network) - start) < 1e-3

    def test_ranks_that_see_the_drivers_disk_are_sent_no_file(self, both, monkeypatch, tmp_path):
        monkeypatch.setattr(files, "_chunks_of", lambda _: pytest.fail("a file was sent"))
        both()[0].export(tmp_path)
        assert sorted(path.name for path in tmp_path.iterdir()) == ["critic", "model"]

    def test_an_error_on_the_ranks_is_raised_as_it_was(self, both, algorithm, trees):
        ranks, _ = both("train.temperature=0.5")
        with pytest.raises(SyncError, match=r"^the sampler's and the trainer's"):
            ranks.update(trees[:1], algorithm, 1e-3)


def test_a_fit_in_pieces_on_two_ranks_learns_and_saves_what_one_process_does(
    tmp_path, no_shared_disk, monkeypatch
):
    monkeypatch.setattr(files, "CHUNK_BYTES", 2**23)
    random_model("qwen3", intermediate_size=8192).save_pretrained(tmp_path / "model")
    config = make_config("sft.batch_size=3", *ON_RAY, "trainer.zero_stage=3")
    chains = list(map(random_tree, range(7)))
    model, alone, continued = (load_language_model(tmp_path / "model") for _ in range(3))
    start = weights(model).numpy()
    with supervised_on_ray(model, config, 1.0, config.cluster) as trainer:
        ours = fit(trainer, chains, config.sft, config.seed, "sft")
        trainer.save(checkpoint := tmp_path / "checkpoint")
    theirs = fitted(alone, chains, config.sft, make_config())
    assert [one.loss for one in ours] == pytest.approx([one.loss for one in theirs], rel=1e-4)
    assert gap(weights(model).numpy() - start, weights(alone).numpy() - start) < 1e-3
    assert len(list(checkpoint.iterdir())) > 3
    SupervisedTrainer(continued, make_config(), 1.0).restore(checkpoint)
    assert np.array_equal(weights(continued), weights(model))


@pytest.mark.skipif(not find_spec("vllm"), reason="vLLM is not installed")
@pytest.mark.parametrize("setting", ["trainer.lora_rank=4", "train.max_staleness=1"])
def test_vllm_in_an_actor_follows_two_ranks_in_bf16(sft_folder, cases, tmp_path, setting):
    settings = [*ON_RAY, "cluster.rollout_workers=1", "engine=vllm", "precision=bf16", setting]
    config = make_config(*ATPO, *settings, "train.actor_learning_rate=0.005", "train.rounds=4")
    with started(config, sft_folder, cases, cases[:2], tmp_path) as run:
        run.train()
        assert run.last["kl"] > 0.001
        case, worker = cases[0], run.rollout.worker
        tree = run.rollout.runtime.run(worker.search(case, 5, run.algorithm)).tree
        assert tree.version == run.trainer.weights().version > 0
        run.algorithm.give_credit([tree])
        assert 0 < run.trainer.update([tree], run.algorithm, 0.0).logprob_gap < 0.3


def test_training_survives_a_killed_worker_and_a_killed_rank_ends_it(
    sft_folder, cases, trees, tmp_path, server, monkeypatch, capsys, no_shared_disk
):
    doomed, loads = [], set()

    def reply(request):
        loads.update(slot.trees for slot in run.rollout.worker._slots)
        if doomed:
            doomed.pop().kill()
        return "No."

    server.reply = reply
    settings = [*ON_RAY, "cluster.trees_per_worker=2", "train.actor_learning_rate=0.01"]
    config = make_config(*ATPO, *settings, "trainer.zero_stage=3", *server.overrides("patient"))
    monkeypatch.chdir(sft_folder.parent)  # so that the model's path means nothing on a node

    def with_deaths(workers):
        yield from (1, 2)
        doomed.append(workers[0])
        yield 3
        assert "a rollout worker has died" in capsys.readouterr().err
        doomed.append(workers[1])  # only its replacement is left to do the next round
        yield 4

    with started(config, Path(sft_folder.name), cases, cases[:8], tmp_path) as run:
        workers, ranks = processes("ray::_Worker"), processes("ray::_Rank")
        assert (len(workers), len(ranks), len({one.ppid() for one in workers + ranks})) == (2, 2, 2)
        assert run.train(with_deaths(workers)).summary["largest_logprob_gap"] < 1e-3
        assert not any(one.is_running() for one in workers)
        assert [len(batch.trees) for batch in run.batches.values()] == [6] * 4
        assert max(loads) == 2
        assert run.last["kl"] > 0.01
        assert [tree.case for tree in run.batches[1].trees] == [tree.case for tree in trees]
        steps = sum(run.history()[number]["actor_steps"] for number in (2, 3))
        assert {tree.version for tree in run.batches[4].trees} == {steps}

        doomed.append(ranks[1])  # during the search, so that the update finds it dead
        with pytest.raises(DiagtreeError, match="a trainer rank has died"):
            run.train([5])
    wait_until(lambda: ray.available_resources().get("CPU") == 4, seconds=60)


@pytest.mark.parametrize("wish", ["gpus_per_rank=1.0", "trainer_ranks=5"])
def test_a_cluster_without_room_says_what_it_has(wish):
    config = make_config(*ON_RAY, "cluster.wait_seconds=1.0", f"cluster.{wish}")
    with pytest.raises(DiagtreeError, match=r"trainer ranks did not start.*0 GPUs free"):
        Ranks(config.cluster, 1)


def test_a_worker_waits_for_its_share_of_a_gpu(sft_folder, cases):
    config = make_config(*ON_RAY, "cluster.wait_seconds=1.0", "cluster.gpus_per_worker=0.5")
    workers = WorkerPool(Inputs(sft_folder, sft_folder, cases), config, config.cluster, None)
    wait_until(lambda: ray.available_resources().get("CPU") == 4, seconds=60)
    with Runtime() as runtime, pytest.raises(DiagtreeError, match="has 4 CPUs and 0 GPUs"):
        runtime.run(runtime.own(workers).start())
