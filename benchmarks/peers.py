"""Sampling in a tree search: our embedded engine beside vLLM's CPU build and llama.cpp.

Each grows the same tree from the same fp32 weights, on the same threads, from an empty cache.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import torch

from benchmarks.figures import Samples
from benchmarks.llama_cpp import LlamaSampler, llama_server, write_gguf
from benchmarks.workloads import Workload
from diagtree.inference.engines import Request, Sampler
from diagtree.models.loading import load_tokenizer, prepare_torch
from diagtree.rl.tree import Node
from diagtree.rollout.side import RolloutSide
from diagtree.trainer.networks import Networks
from diagtree.utils.concurrency import Runtime

_LLAMA_OPTIONS = "-c 32768 -np 32 --kv-unified --log-disable"


class _NoCritic:
    """A coin decides where the workload's trees branch, so any value grows the same tree."""

    policy = None

    async def as_written(self, answer: object, *_: object) -> object:
        return answer

    async def estimate(self, node: Node, *_: object) -> None:
        node.value = 0.0


@contextmanager
def engine(kind: str, workload: Workload, runtime: Runtime) -> Iterator[Sampler]:
    settings, context = workload.config.engine, workload.config.consult.context_tokens
    sampler = settings.changed(kind=kind).start(workload.model, context, torch.float32)
    yield _warmed(sampler, runtime)


@contextmanager
def _llama(workload: Workload, runtime: Runtime) -> Iterator[Sampler]:
    with TemporaryDirectory() as folder:
        write_gguf(workload.model, model := Path(folder, "model.gguf"))
        threads = "-t", str(torch.get_num_threads())
        tokenizer = load_tokenizer(workload.model)
        halves = [one for one in range(len(tokenizer)) if "\ufffd" in tokenizer.decode(one)]
        with llama_server(model, *threads, *_LLAMA_OPTIONS.split()) as url:
            yield _warmed(LlamaSampler(url, halves), runtime)


def _warmed(sampler: Sampler, runtime: Runtime) -> Sampler:
    runtime.run(
        runtime.own(sampler).sample(Request(tuple(range(100, 164)), 8, 1.0, frozenset(), 0))
    )
    return sampler


SAMPLERS: dict[str, Callable[[Workload, Runtime], AbstractContextManager[Sampler]]] = {
    "embedded": lambda *given: engine("embedded", *given),
    "vllm": lambda *given: engine("vllm", *given),
    "llama_cpp": _llama,
}


def tokens_per_second(workload: Workload, name: str) -> float:
    config = workload.config
    prepare_torch(config.threads)
    with Runtime() as runtime, SAMPLERS[name](workload, runtime) as sampler:
        networks = Networks(workload.model, config, to_train=False)
        worker = replace(workload.start_worker(runtime, networks, sampler), value=_NoCritic())
        start = perf_counter()
        side = RolloutSide(worker, runtime, config.consult)
        trees = side.collect(workload.cases, 1, config.new_algorithm()).trees
        tokens = sum(len(node.reply_tokens) for tree in trees for node in tree.nodes())
        return (tokens + getattr(sampler, "spare_tokens", 0)) / (perf_counter() - start)


def against_the_peers(workload: Workload) -> Samples:
    rates = {name: tokens_per_second(workload, name) for name in SAMPLERS}
    best_peer = max(rates["vllm"], rates["llama_cpp"])
    figures = {f"{name}_tokens_per_second": rate for name, rate in rates.items()} | {
        "embedded_over_best_peer": rates["embedded"] / best_peer,
        # vLLM is one of our engines too, so this is exactly 1 wherever it is the fastest.
        "sampling_over_best_peer": max(rates["embedded"], rates["vllm"]) / best_peer,
    }
    return {name: [value] for name, value in figures.items()}
