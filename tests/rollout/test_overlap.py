"""Rollouts that go on while the trainer updates."""

import asyncio
import threading
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from diagtree.ops.resume import checkpoints_for
from diagtree.rl.lag import Lag, limit_lag
from diagtree.rl.tree import Node, Tree
from diagtree.rollout.snapshot import Snapshot
from diagtree.utils.errors import OutageError, SyncError
from helpers import SMALL_RUN, make_config, weights
from loops import started

AHEAD = [*SMALL_RUN, "actions=ask", "train.max_staleness=2", "train.rounds=6"]
AHEAD += ["train.cases_per_round=6", "algorithm.critic_warmup=0", "train.paths_per_step=4"]


def trained_on(run):
    return Counter(tree.case for batch in run.batches.values() for tree in batch.trees)


def planned(run):
    return Counter(case.id for number in range(1, 7) for case in run.cases_for(number))


class Gated:
    """A patient whose calls first go through `wait`."""

    def __init__(self, run, wait):
        worker = run.rollout.worker
        self.patient, self.wait = worker.env.patient, wait
        worker.env = replace(worker.env, patient=self)

    async def respond(self, chart, question, seed):
        await self.wait(chart)
        return await self.patient.respond(chart, question, seed)


@pytest.mark.parametrize("setting", ["algorithm=atpo", "trainer.lora_rank=4"])
def test_each_case_is_trained_on_once_and_each_reply_names_weights_within_the_lag(
    sft_folder, cases, tmp_path, setting
):
    config = make_config(*AHEAD, setting)
    with started(config, sft_folder, cases[:99], cases[-4:], tmp_path) as run:
        history = run.train().history()
        read, trained = run.rollout.worker.networks, run.trainer.networks
    assert trained_on(run) == planned(run)
    assert history[1]["lag"] == 0 < history[3]["lag"] <= 2
    replies = [n for b in run.batches.values() for t in b.trees for n in t.nodes()[1:]]
    assert len({node.version for node in replies}) > 2
    for (_, copy), (_, live) in zip(read.named(), trained.named(), strict=True):
        assert copy is not live
        assert torch.equal(weights(copy), weights(live))


def test_trees_grow_during_an_update_and_a_stuck_patient_holds_up_only_its_own(
    sft_folder, cases, tmp_path
):
    with started(make_config(*AHEAD), sft_folder, cases[:99], cases[-4:], tmp_path) as run:
        stuck, updating, heard = [], threading.Event(), threading.Event()

        async def wait(chart):
            if run.progress.validations and not stuck:
                stuck.append(chart)
            while stuck and chart is stuck[0] and run.done < 5:
                if updating.is_set():
                    heard.set()
                await asyncio.sleep(0.01)

        def update(*arguments, update=run.trainer.update):
            updating.set()
            assert heard.wait(60)
            return update(*arguments)

        Gated(run, wait)
        run.trainer.update = update
        history = run.train().history()
    assert trained_on(run) == planned(run)
    [late] = [tree for tree in run.batches[6].trees if tree.version == 0]
    first = late.root.kept_children[0]
    assert (first.version, first.advantage) == (0, 0)
    assert max(node.version for node in late.nodes()[1:]) > 0
    assert history[6]["too_stale"] > 0


def test_an_outage_costs_its_tree_and_too_many_stop_the_run(sft_folder, cases, tmp_path):
    def train(each_round):
        config = make_config(*AHEAD, "consult.max_failed_share=0.6")
        with started(config, sft_folder, cases[:99], cases[-4:], tmp_path) as run:
            lost = {case.id for n in (1, 2, 3) for case in run.cases_for(n)[:each_round]}

            async def search(case, *arguments, search=run.rollout.worker.search):
                if case.id in lost:
                    raise OutageError("The patient is away")
                return await search(case, *arguments)

            run.rollout.worker.search = search
            return run.train()

    run = train(2)
    assert [row["failed"] for row in run.history().values()] == [2, 2, 2, 0, 0, 0]
    assert (planned(run) - trained_on(run)).total() == 6
    with pytest.raises(OutageError, match=r"round 1: stopped after 4 of 6 cases failed"):
        train(4)


def test_a_continued_run_grows_again_just_the_trees_that_no_round_had_taken(
    sft_folder, cases, in_project
):
    Path("outputs/prepare/train.jsonl").write_text("a row\n")
    config, taken = make_config(*AHEAD, "checkpoints.rounds=2"), Counter()
    for numbers in ([1, 2], None):
        with (
            checkpoints_for("train", config) as saved,
            started(config, sft_folder, cases[:99], cases[-4:], saved.outputs, None, saved) as run,
        ):
            taken += trained_on(run.train(numbers))
    assert [*run.batches] == [3, 4, 5, 6]
    assert taken == planned(run)


def test_replies_that_claim_the_present_weights_are_still_checked(sft_folder, cases, tmp_path):
    with started(make_config(*AHEAD), sft_folder, cases[:99], cases[-4:], tmp_path) as run:
        run.rollout.look_ahead(run.lookahead())
        trees = run.credited(1)
        reply = trees[0].root.kept_children[0]
        reply.logprobs = tuple(one - 1 for one in reply.logprobs)
        with pytest.raises(SyncError):
            run.trainer.update(trees, run.algorithm, 0.0)
        reply.version = -1
        assert run.trainer.update(trees, run.algorithm, 0.0).logprob_gap < 0.01


def test_a_reply_that_lags_by_too_many_rounds_loses_its_advantage():
    replies = [Node(version=version, advantage=1.0) for version in (0, 3, 5, 5)]
    lag = limit_lag([Tree("c", Node(children=replies))], versions=[0, 3, 5], most=1)
    assert lag == Lag(lag=0.75, too_stale=0.25)
    assert [reply.advantage for reply in replies] == [0, 1, 1, 1]


def test_a_swap_waits_for_calls_under_way_and_later_ones_wait_for_it():
    async def order():
        snapshot, events, begun = Snapshot(None), [], asyncio.Event()

        async def use(name):
            if name == "after":
                await begun.wait()
            async with snapshot.in_use():
                begun.set()
                await asyncio.sleep(0.01)
                events.append(name)

        async def swap():
            await begun.wait()
            async with snapshot.becoming(1):
                await asyncio.sleep(0.03)
                events.append("swap")

        await asyncio.gather(use("before"), swap(), use("after"))
        return events

    assert asyncio.run(order()) == ["before", "swap", "after"]


def test_calls_that_come_one_by_one_begin_together():
    async def seen_on_entering():
        snapshot, arrived = Snapshot(None), []

        async def use(turns):
            for _ in range(turns):
                await asyncio.sleep(0)
            arrived.append(turns)
            async with snapshot.in_use():
                return len(arrived)

        return await asyncio.gather(use(0), use(1))

    assert asyncio.run(seen_on_entering()) == [2, 2]
