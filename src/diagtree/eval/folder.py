"""The folder of `diagtree evaluate`, which models join one by one, from any number of commands."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count, permutations
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from diagtree.eval.metrics import Metrics, difference
from diagtree.utils.errors import InputError, explain
from diagtree.utils.files import read_json, read_jsonl, write_json, write_jsonl
from diagtree.utils.provenance import Provenance
from diagtree.utils.terminal import notify, printable

FORMAT_VERSION = 1
Record = dict[str, Any]
_FILES = ("metrics.json", "transcripts.jsonl", "format.json", "models.json", "set_aside.jsonl")


class Entry(BaseModel):
    """How one model's results were made."""

    conditions: str
    """A hash of what models must share to be compared: the cases, the code and the rules."""
    source: str
    """Its endpoint or its folder."""
    settings: dict[str, Any]
    """Those that concern the doctor alone."""
    served_by: list[str]
    refused: list[str]
    seconds: dict[str, dict[str, float]]
    """By each of its lines of `metrics.json`, and by set."""
    provenance: Provenance | None = None
    made_by: dict[str, Provenance] = {}
    """The stages that trained the model, if its folder says."""


class Format(BaseModel):
    """`format.json`."""

    version: int = FORMAT_VERSION
    made_by: dict[str, Provenance] = {}
    """In a project: the stages that trained the models, and `evaluate`."""


_ENTRIES = TypeAdapter(dict[str, Entry])


def read_entries(folder: Path) -> dict[str, Entry]:
    path = folder / "models.json"
    try:
        return _ENTRIES.validate_python(read_json(path) if path.exists() else {})
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None


def read_provenance(folder: Path) -> dict[str, Provenance]:
    """Of each step that led to the folder's results, by a title. Version 1 kept none."""
    path = folder / "format.json"
    try:
        found = Format.model_validate(read_json(path) if path.exists() else {}).made_by
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
    entries = read_entries(folder)
    for model, entry in entries.items():
        steps = entry.made_by | ({"evaluate": entry.provenance} if entry.provenance else {})
        owner = f" of {model}" if len(entries) > 1 else ""
        found |= {stage + owner: made for stage, made in steps.items()}
    return found


def with_seconds(metrics: Metrics, folder: Path) -> Metrics:
    """They are kept apart, so that the same run writes the same `metrics.json`."""
    taken = {
        k: sets for entry in read_entries(folder).values() for k, sets in entry.seconds.items()
    }
    return {
        line: {
            name: scores | {"seconds": taken[line][name]} if name in taken.get(line, {}) else scores
            for name, scores in sets.items()
        }
        for line, sets in metrics.items()
    }


def write_results(
    folder: Path,
    metrics: Metrics,
    transcripts: Iterable[Record],
    made_by: dict[str, Provenance] | None = None,
) -> None:
    write_json(folder / "metrics.json", metrics)
    write_jsonl(folder / "transcripts.jsonl", transcripts)
    write_json(folder / "format.json", Format(made_by=made_by or {}).model_dump())


def join(
    folder: Path, model: str, entry: Entry, metrics: Metrics, transcripts: Iterable[Record]
) -> Metrics:
    """Adds a model to those that it can be compared with, and gives them all. Hold the lock."""
    entries, before = _make_room(folder, model, entry)
    taken = {line for one in entries.values() for line in one.seconds}
    names = {line: f"{line}:{model}" if line in taken else line for line in entry.seconds}
    entry = entry.model_copy(update={"seconds": {names[k]: v for k, v in entry.seconds.items()}})
    entries[model] = entry
    ours = {names.get(line, line): sets for line, sets in metrics.items()}
    staying = {line: sets for line, sets in before.items() if line in taken} | ours
    order = [line for line in before | ours if line in staying]
    merged = {line: staying[line] for line in sorted(order, key=lambda line: line not in entries)}
    earlier = read_jsonl(folder / "transcripts.jsonl") if taken else []
    records = [record for _, record in earlier if record["model"] in taken]
    records += [one | {"model": names.get(one["model"], one["model"])} for one in transcripts]
    _pair(merged, list(entries), records)
    write_results(folder, merged, records)
    write_json(folder / "models.json", _ENTRIES.dump_python(entries))
    return merged


def _make_room(folder: Path, model: str, entry: Entry) -> tuple[dict[str, Entry], Metrics]:
    """The other models that stay, and the metrics so far. What does not stay is copied aside,
    unless this run repeats it."""
    if not (folder / "metrics.json").exists():
        return {}, {}
    entries, before = read_entries(folder), read_json(folder / "metrics.json")
    others = {k: v for k, v in entries.items() if k != model and v.conditions == entry.conditions}
    leaving = {name: one for name, one in entries.items() if name not in others}
    same = {"conditions", "source", "settings", "served_by"}
    if leaving.keys() == {model} and (
        leaving[model].model_dump(include=same) == entry.model_dump(include=same)
    ):
        notify(printable(f"evaluate: this run replaces the one before of {model} in {folder}"))
    elif leaving or not entries:
        aside = next(path for n in count(1) if not (path := folder / f"earlier/{n}").exists())
        aside.mkdir(parents=True)
        for file in filter(Path.exists, (folder / name for name in _FILES)):
            shutil.copy(file, aside)
        notify(
            printable(
                f"evaluate: the results of {', '.join(leaving or before)} were made with another "
                f"model, or other cases, settings or code. They are now in {aside}"
            )
        )
    return others, before


def _pair(metrics: Metrics, models: Sequence[str], records: Iterable[Record]) -> None:
    """Gives each model its gain over each other one."""
    right: dict[tuple[str, str], dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        if record["protocol"] == "end_to_end":
            right[record["model"], record["set"]][record["case"]].append(record["correct"])
    for one, other in permutations(models, 2):
        for name, scores in metrics[one].items():
            gains = {k: v for k, v in scores.get("gain_over", {}).items() if k in models}
            scores["gain_over"] = gains | {other: difference(right[one, name], right[other, name])}
