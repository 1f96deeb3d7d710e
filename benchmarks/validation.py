"""`python -m benchmarks.validation`: the time and memory of `diagtree validate` on a large set."""

import csv
import os
import random
import subprocess
import sys
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Annotated, Any

import typer
from openpyxl import Workbook

from benchmarks.figures import in_new_process
from diagtree.data import names
from diagtree.utils.files import read_yaml, write_jsonl

_SYLLABLES = [c + v + end for c in "bcdfglmnprstv" for v in "aeiou" for end in ("", "n", "s")]
_HEADER = ["id", "opening", "question", *"ABCD", "answer", "facts", "exams"]
_SYNONYMS = Path(names.__file__).with_name("synonyms.yaml")
_WORDS = 50_000
_LEAKING_SHARE = 0.1


def records(exams: int) -> Iterator[dict[str, Any]]:
    """Of mediQ's size. No text recurs. Words follow Zipf's law, with our synonyms among them."""
    rng = random.Random(0)
    words = ["".join(rng.choices(_SYLLABLES, k=rng.randint(1, 3))) for _ in range(_WORDS)]
    for name in [*(name for group in read_yaml(_SYNONYMS) for name in group), "37.5 °C", "µg/L"]:
        words.insert(rng.randint(20, 400), name)
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(length: int) -> str:
        return " ".join(rng.choices(words, cum_weights=weights, k=length)).capitalize()

    for number in range(sys.maxsize):
        options = {key: f"{text(2)} {key}{rng.choice(words)}" for key in "ABCD"}
        answer = rng.choice("ABCD")
        leak = f" {options[answer]}" if rng.random() < _LEAKING_SHARE else ""
        yield {
            "id": f"c{number}",
            "opening": f"{text(20)}{leak}.",
            "question": f"{text(12)}?",
            "options": options,
            "answer": answer,
            "facts": [f"{text(9)}." for _ in range(11)],
            "exams": [
                {"name": text(2), "result": f"{text(16)}.", "cost": rng.randint(5, 900)}
                for _ in range(exams)
            ],
        }


def _rows(cases: Iterable[dict[str, Any]]) -> Iterator[list[str]]:
    yield _HEADER
    for case in cases:
        exams = "\n".join("{name}: {result} | {cost}".format(**exam) for exam in case["exams"])
        told = [case["id"], case["opening"], case["question"], *case["options"].values()]
        yield [*told, case["answer"], "\n".join(case["facts"]), exams]


def _write(path: Path, cases: Iterable[dict[str, Any]]) -> None:
    if path.suffix == ".jsonl":
        write_jsonl(path, cases)
    elif path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(_rows(cases))
    else:
        book = Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in _rows(cases):
            sheet.append(row)
        book.save(path)


def write_splits(folder: Path, suffix: str, cases: int, exams: int) -> list[Path]:
    """Two files, so that the search for overlap is measured too."""
    stream, paths = records(exams), [folder / f"{name}.{suffix}" for name in ("train", "test")]
    for path, count in zip(paths, (cases - cases // 10, cases // 10), strict=True):
        _write(path, islice(stream, count))
    return paths


def measure(paths: list[Path]) -> str:
    """The whole command, with its start-up."""
    command = [Path(sys.executable).with_name("diagtree"), "validate", *paths]
    start = perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return (
        f"{sum(path.stat().st_size for path in paths) / 1e6:.0f} MB, "
        f"{perf_counter() - start:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, "
        f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB at the peak"
    )


def main(
    suffixes: Annotated[list[str] | None, typer.Argument()] = None, cases: int = 150_000
) -> None:
    for suffix in suffixes or ["jsonl", "csv", "xlsx"]:
        for exams in (0, 6):
            with TemporaryDirectory(prefix="diagtree-bench-") as scratch:
                paths = in_new_process(write_splits, Path(scratch), suffix, cases, exams)
                print(f"{cases:,} cases, .{suffix}, {exams} exams: {measure(paths)}", flush=True)


if __name__ == "__main__":
    typer.run(main)
