"""How far memory rises while weights are published or saved, and in a round beside its estimate."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from transformers import AutoConfig

from benchmarks.designs import Ours
from benchmarks.figures import Samples
from benchmarks.workloads import Workload
from diagtree.config import TrainStage
from diagtree.ops.checkup.memory import empty_model, memory_needed
from diagtree.trainer.networks import Weights
from diagtree.utils.concurrency import Runtime


def _peak(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def largest_rise(work: Callable[[], object], processes: list[psutil.Process]) -> int:
    """In bytes, of any one's resident memory. It needs Linux."""
    ctypes.CDLL(None).malloc_trim(0)  # or what the update freed would hide a copy
    for process in processes:
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the peak
    before = list(map(_peak, processes))
    work()
    return max(_peak(process) - start for process, start in zip(processes, before, strict=True))


def while_moving(workload: Workload) -> Samples:
    with Runtime() as runtime, TemporaryDirectory() as folder:
        ours = Ours(workload, runtime)
        ours.play()  # so that AdamW has its state
        trainer, own = ours.trainer, psutil.Process()
        size = sum(one.nbytes for one in trainer.networks.base.parameters())
        steps = {
            "publish": lambda: ours.rollout.publish(Weights(-1, trainer.networks)),
            "checkpoint": lambda: trainer.save(Path(folder, "checkpoint")),
            "export": lambda: trainer.export(Path(folder)),
        }
        processes = [own, *own.children(recursive=True)]
        rises = {f"{k}_rise": [largest_rise(step, processes) / size] for k, step in steps.items()}
    return rises | {"memory_rise": max(rises.values())}


def against_the_estimate(workload: Workload) -> Samples:
    """From before the models are loaded to the end of round 2, when AdamW has its state."""

    def two_rounds() -> None:
        with Runtime() as runtime:
            ours = Ours(workload, runtime)
            ours.play()
            ours.play()

    import deepspeed  # noqa: F401  (libraries are no part of the estimate)

    shape = empty_model(AutoConfig.from_pretrained(workload.model))
    [parts] = memory_needed(workload.config.part(TrainStage), shape, None, 4).values()
    estimate, peak = sum(parts.values()), largest_rise(two_rounds, [psutil.Process()])
    figures = {"estimate_gb": estimate / 1e9, "peak_gb": peak / 1e9}
    return {
        name: [value] for name, value in (figures | {"estimate_over_peak": estimate / peak}).items()
    }
