"""Rounds of ATPO: ours against the reference's design, and against the machine's limit."""

from benchmarks.arithmetic import matmul_rate, token_counts, useful_flops
from benchmarks.designs import Ours, Played, Reference
from benchmarks.figures import Samples, repeat
from benchmarks.workloads import Workload
from diagtree.utils.concurrency import Runtime


def _play_ours(ours: Ours) -> tuple[Played, dict[str, float]]:
    limit, played = matmul_rate(), ours.play()
    trees = played.batch.trees
    flops = useful_flops(ours.trainer.networks.actor.model, trees)
    return played, {
        **{f"{phase}_seconds": value for phase, value in played.seconds.items()},
        **token_counts(trees),
        "prompt_tokens": len(trees[0].root.observation_tokens),
        "cache_hit_rate": played.batch.cache_hit_rate,
        "matmul_gflops": limit / 1e9,
        "matmul_share": flops / played.seconds["update"] / limit,
    }


def against_the_reference(workload: Workload, suffix: str = "") -> Samples:
    def measure() -> dict[str, float]:
        theirs = reference.play().seconds
        played, figures = _play_ours(ours)
        speedup = {phase: theirs[phase] / played.seconds[phase] for phase in theirs}
        return figures | {
            **{f"reference_{phase}_seconds": value for phase, value in theirs.items()},
            "update_speedup": speedup["update"],
            "share_of_token_ratio": speedup["update"] / figures["token_ratio"],
            "critic_speedup": speedup["scoring"],
            "round_speedup": speedup["round"],
            f"round_speedup{suffix}": speedup["round"],
        }

    with Runtime() as runtime:
        ours, reference = Ours(workload, runtime), Reference(workload, runtime)
        ours.play()  # untimed, so that neither design pays for growing the heap
        return repeat(measure)


def alone(workload: Workload) -> Samples:
    """One round of ours, for a model on which the reference would take too long."""
    with Runtime() as runtime:
        ours = Ours(workload, runtime)
        ours.play()
        return repeat(lambda: _play_ours(ours)[1], 1)


def cache_hits(workload: Workload) -> Samples:
    with Runtime() as runtime:
        ours = Ours(workload, runtime)

        def measure() -> dict[str, float]:
            # Only loading weights empties vLLM's cache.
            runtime.run(ours.worker.doctor.sampler.load_weights(ours.trainer.networks.actor.model))
            batch = ours.rollout.collect(workload.cases, 1, ours.run.algorithm)
            return {"cache_hit_rate": batch.cache_hit_rate}

        return repeat(measure)
