"""The measurements of `make bench`, by name."""

from collections.abc import Callable
from pathlib import Path

from benchmarks.figures import Samples
from benchmarks.latency import with_a_slow_patient, with_overlap
from benchmarks.moving import against_the_estimate, while_moving
from benchmarks.overhead import of_a_run
from benchmarks.peers import against_the_peers
from benchmarks.rounds import against_the_reference, alone, cache_hits
from benchmarks.scaling import at_ten_times
from benchmarks.trl_grpo import against_trl
from benchmarks.workloads import smol, tiny

SHORT, LONG = 20, 150  # tokens in a reply
_4, _32, _128 = "train.leaf_budget=4", "train.leaf_budget=32", "train.leaf_budget=128"
_SMALL_BATCHES = "trainer.batch_tokens=1536"  # as in the profile, so that a tree fills them

MEASUREMENTS: dict[str, Callable[[Path], Samples]] = {
    "short-128": lambda at: against_the_reference(smol(at, 2, SHORT, _128)),
    "short-32": lambda at: against_the_reference(smol(at, 2, SHORT, _32)),
    "long-128": lambda at: against_the_reference(smol(at, 1, LONG, _128), "_long"),
    "long-32": lambda at: against_the_reference(smol(at, 1, LONG, _32)),
    "tiny": lambda at: against_the_reference(tiny(at)),
    "30-layers": lambda at: alone(smol(at, 30, SHORT, _32)),
    "trl-short": lambda at: against_trl(smol(at, 30, SHORT, "algorithm=grpo"), "_short"),
    "trl-long": lambda at: against_trl(smol(at, 30, LONG, "algorithm=grpo"), "_long", on_vllm=True),
    "peers": lambda at: against_the_peers(smol(at, 30, LONG, _32, "max_turns=3")),
    "vllm": lambda at: cache_hits(smol(at, 2, SHORT, _128, "engine.kind=vllm")),
    "latency": lambda at: with_a_slow_patient(tiny(at)),
    "latency-32": lambda at: with_a_slow_patient(tiny(at, _32, "algorithm.bypass=0.5"), "_32"),
    "overlap": lambda at: with_overlap(tiny(at)),
    "moving": lambda at: while_moving(smol(at, 30, SHORT, _4)),
    "moving-lora": lambda at: while_moving(smol(at, 30, SHORT, _4, "trainer.lora_rank=16")),
    "moving-zero": lambda at: while_moving(smol(at, 30, SHORT, _4, "trainer.zero_stage=2")),
    "moving-vllm": lambda at: while_moving(smol(at, 30, SHORT, _4, "engine.kind=vllm")),
    "estimate-5": lambda at: against_the_estimate(smol(at, 5, SHORT, _32, _SMALL_BATCHES)),
    "estimate-15": lambda at: against_the_estimate(smol(at, 15, SHORT, _32, _SMALL_BATCHES)),
    "estimate-30": lambda at: against_the_estimate(smol(at, 30, SHORT, _32, _SMALL_BATCHES)),
    "scaling": at_ten_times,
    "overhead": of_a_run,
}


def measure(name: str, scratch: Path) -> Samples:
    return MEASUREMENTS[name](scratch)
