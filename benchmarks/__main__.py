"""`make bench`: prints each figure beside its target, and writes outputs/bench.json.

With the names of measurements as arguments, it makes only those.
"""

import sys
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.figures import Samples, in_new_process, summary
from benchmarks.suite import MEASUREMENTS, measure
from diagtree.utils.files import write_json
from diagtree.utils.terminal import notify

OUTPUT = Path("outputs/bench.json")
SMOL = ["short-128", "short-32", "long-128", "long-32"]
_NEED_VLLM = "vllm", "trl-short", "trl-long", "peers"
# Each headline figure: the measurements of which it is the worst, and its target.
TARGETS = {
    "update_speedup": (["short-128"], "≥", 6),
    "share_of_token_ratio": (SMOL, "≥", 0.7),
    "critic_speedup": (["short-128"], "≥", 10),
    "round_speedup": (["short-128"], "≥", 5),
    "round_speedup_long": (["long-128"], "≥", 2.7),
    "trl_speedup_short": (["trl-short"], "≥", 5),
    "trl_speedup_long": (["trl-long"], "≥", 3),
    "sampling_over_best_peer": (["peers"], "≥", 1),
    "cache_hit_rate": (["short-128", "short-32", "vllm"], "≥", 0.9),
    "matmul_share": (["short-128"], "≥", 0.65),
    "latency_slowdown": (["latency"], "≤", 1.2),
    "latency_slowdown_32": (["latency-32"], "≤", 1.2),
    "latency_slowdown_overlapped": (["overlap"], "≤", 1.3),
    "memory_rise": (["moving", "moving-lora", "moving-zero", "moving-vllm"], "≤", 0.25),
    "time_growth": (["scaling"], "≤", 11),
    "memory_growth_over_stored": (["scaling"], "≤", 1),
    "overhead_seconds": (["overhead"], "≤", 90),
    "overhead_share": (["overhead"], "≤", 0.5),
}


def headlines(results: dict[str, Samples]) -> Samples:
    worst = {"≥": min, "≤": max}
    return {
        name: worst[sign]((results[source][name] for source in sources), key=median)
        for name, (sources, sign, _) in TARGETS.items()
        if all(source in results for source in sources)
    }


def written(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def target_table(figures: Samples) -> Table:
    table = Table("figure", "median", "range", "target", "", box=box.SIMPLE)
    for name, (_, sign, target) in TARGETS.items():
        if values := figures.get(name):
            middle, span = median(values), f"{min(values):.3g} to {max(values):.3g}"
            met = middle >= target if sign == "≥" else middle <= target
            table.add_row(name, f"{middle:.3g}", span, f"{sign} {target}", "" if met else "missed")
        else:
            table.add_row(name, "", "", f"{sign} {target}", "not measured")
    return table


def round_table(results: dict[str, Samples]) -> Table:
    names = [name for name in [*SMOL, "tiny", "30-layers"] if name in results]
    table = Table("median", *names, box=box.SIMPLE)
    for figure in results[names[0]] if names else []:
        cells = (results[name].get(figure) for name in names)
        table.add_row(figure, *(written(median(cell)) if cell else "" for cell in cells))
    return table


def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in MEASUREMENTS]:
        sys.exit(f"{unknown[0]} is no measurement. They are: {', '.join(MEASUREMENTS)}")
    results = {}
    with TemporaryDirectory(prefix="diagtree-bench-") as scratch:
        for place, name in enumerate(names, start=1):
            if name.endswith(_NEED_VLLM) and find_spec("vllm") is None:
                notify(f"vLLM is not installed, so {name} is not measured")
                continue
            notify(f"Measuring {name} ({place} of {len(names)})")
            results[name] = in_new_process(measure, name, Path(scratch))
    figures = headlines(results)
    if "trl_speedup_short" in figures:
        figures["trl_speedup"] = figures["trl_speedup_short"]  # its name in the first release
    details = {name: summary(samples) for name, samples in results.items()}
    write_json(OUTPUT, {"version": 1, **summary(figures), "measurements": details})
    Console(width=110).print(
        round_table(results), target_table(figures), f"All of it is in {OUTPUT}"
    )


if __name__ == "__main__":
    main(sys.argv[1:] or list(MEASUREMENTS))
