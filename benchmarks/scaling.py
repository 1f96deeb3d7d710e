"""Time and memory at ten times the cases a round."""

import pickle
import resource
import tracemalloc
from pathlib import Path

from benchmarks import workloads
from benchmarks.designs import Ours
from benchmarks.figures import Samples, in_new_process, repeat
from diagtree.utils.concurrency import Runtime

CASES = 128
# Both sizes fill these two limits, which bound what a search holds apart from its trees.
_LIMITS = (f"consult.concurrency={CASES}", "engine.cache_gb=0.005")


def _one_round(scratch: Path, cases: int) -> tuple[float, int, int]:
    """Its seconds, the process's peak memory, and the bytes of its trees."""
    workload = workloads.tiny(scratch, f"train.cases_per_round={cases}", *_LIMITS)
    with Runtime() as runtime:
        ours = Ours(workload, runtime)
        ours.run.train_cases = workload.cases[:CASES]
        ours.play()  # to warm up
        ours.run.train_cases = workload.cases
        played = ours.play()
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    stored = pickle.dumps(played.batch.trees)
    tracemalloc.start()
    _copy = pickle.loads(stored)
    return played.seconds["round"], peak, tracemalloc.get_traced_memory()[0]


def at_ten_times(scratch: Path) -> Samples:
    def measure() -> dict[str, float]:
        small, large = (in_new_process(_one_round, scratch, n) for n in (CASES, 10 * CASES))
        return {
            "time_growth": large[0] / small[0],
            "memory_growth_over_stored": (large[1] - small[1]) / (large[2] - small[2]),
            "peak_growth_mb": (large[1] - small[1]) / 1e6,
            "stored_growth_mb": (large[2] - small[2]) / 1e6,
        }

    return repeat(measure)
