"""The measurements of `make bench`, by name."""

from collections.abc import Callable
from pathlib import Path

from benchmarks.figures import Samples
from benchmarks.latency import with_a_slow_patient, with_overlap
from benchmarks.moving import while_moving
from benchmarks.overhead import of_a_run
from benchmarks.rounds import against_the_reference, alone, cache_hits
from benchmarks.scaling import at_ten_times
from benchmarks.trl_grpo import against_trl
from benchmarks.workloads import smol, tiny

SHORT, LONG = 20, 150  # tokens in a reply
_4, _32, _128 = "train.leaf_budget=4", "train.leaf_budget=32", "train.leaf_budget=128"
_GRPO = "algorithm=grpo", "train.cases_per_round=2"

MEASUREMENTS: dict[str, Callable[[Path], Samples]] = {
    "short-128": lambda at: against_the_reference(smol(at, 2, SHORT, _128)),
    "short-32": lambda at: against_the_reference(smol(at, 2, SHORT, _32)),
    "long-128": lambda at: against_the_reference(smol(at, 1, LONG, _128)),
    "long-32": lambda at: against_the_reference(smol(at, 1, LONG, _32)),
    "tiny": lambda at: against_the_reference(tiny(at)),
    "30-layers": lambda at: alone(smol(at, 30, SHORT, _32)),
    "trl": lambda at: against_trl(smol(at, 2, SHORT, *_GRPO)),
    "vllm": lambda at: cache_hits(smol(at, 2, SHORT, _128, "engine.kind=vllm")),
    "latency": lambda at: with_a_slow_patient(tiny(at)),
    "latency-32": lambda at: with_a_slow_patient(tiny(at, _32, "algorithm.bypass=0.5"), "_32"),
    "overlap": lambda at: with_overlap(tiny(at)),
    "moving": lambda at: while_moving(smol(at, 30, SHORT, _4)),
    "moving-lora": lambda at: while_moving(smol(at, 30, SHORT, _4, "trainer.lora_rank=16")),
    "moving-zero": lambda at: while_moving(smol(at, 30, SHORT, _4, "trainer.zero_stage=2")),
    "moving-vllm": lambda at: while_moving(smol(at, 30, SHORT, _4, "engine.kind=vllm")),
    "scaling": at_ten_times,
    "overhead": of_a_run,
}


def measure(name: str, scratch: Path) -> Samples:
    return MEASUREMENTS[name](scratch)
