"""The files of a run, as typed records. A damaged one is refused by its name and line."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, field_validator, model_validator

from diagtree.eval.folder import read_entries
from diagtree.eval.transcripts import Transcript
from diagtree.rl.tree import FORMAT_VERSION, Decision
from diagtree.utils.errors import InputError, explain
from diagtree.utils.files import read_json, read_text

T = TypeVar("T")
Record = TypeVar("Record", bound=BaseModel)
Number = FiniteFloat | None
Curves = dict[str, dict[float, float]]
"""Each column of training's and validation's figures, by round."""


class SavedNode(BaseModel):
    """Without its tokens."""

    id: int | str
    parent: int | str | None
    kept: bool
    terminal: bool
    reward: FiniteFloat
    value: Number
    reply: str
    observation: str
    correct: bool | None = None
    belief: FiniteFloat = 0.0
    log_belief: Number = None
    decision: Decision | None = None
    uncertainty: Number = None
    u1: Number = None
    u2: Number = None
    q_variance: Number = None
    tau: Number = None
    visits: int | None = None
    target: Number = None
    advantage: Number = None
    source: str | None = None
    price: Number = None
    leaked: bool = False


class SavedTree(BaseModel):
    version: int = FORMAT_VERSION
    case: str
    round: int
    truth: str | None = None
    nodes: list[SavedNode] = Field(min_length=1)

    @field_validator("version")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version != FORMAT_VERSION:
            raise ValueError(f"this release reads version {FORMAT_VERSION}, not {version}")
        return version

    @model_validator(mode="after")
    def _number_nodes(self) -> Self:
        """From here on, a node's id is its place in the list."""
        places: dict[int | str | None, int] = {}
        for place, node in enumerate(self.nodes):
            if node.id in places:
                raise ValueError(f"two nodes have the id {node.id}")
            if node.parent not in (places or [None]):
                raise ValueError(f"node {node.id} does not come after its parent")
            places[node.id] = place
            node.id, node.parent = place, places.get(node.parent)
        return self

    def returns(self) -> list[float | None]:
        """The mean sum of the rewards below each node, each kept reply being as likely as its
        siblings. None where nothing was followed to its end."""
        below: dict[int | str | None, list[float]] = {}
        found: list[float | None] = []
        for node in reversed(self.nodes):
            paths = below.get(node.id)
            found.append(mean := sum(paths) / len(paths) if paths else None)
            if node.kept and (node.terminal or mean is not None):
                below.setdefault(node.parent, []).append(node.reward + (mean or 0.0))
        return found[::-1]


class SavedTranscript(Transcript):
    model: str
    set: str

    @property
    def said(self) -> str | None:
        return self.diagnosis or self.answer


class Estimate(NamedTuple):
    value: FiniteFloat
    bounds: tuple[FiniteFloat, FiniteFloat]


class Bin(BaseModel):
    confidence: FiniteFloat
    accuracy: FiniteFloat
    answers: int = Field(gt=0)


class Referral(BaseModel):
    referred: FiniteFloat
    accuracy: FiniteFloat


class Scores(BaseModel):
    """One model on one set."""

    cases: int
    failed: int = 0
    single_turns_failed: int = 0
    set_aside: int = 0
    over_long: int = 0
    judge: str | None = None
    judge_warning: str | None = None
    rubrics_unjudged: int = 0
    lab: str | None = None
    patient: str | None = None
    samples: int = 1
    no_reply: dict[str, int] = {}
    gain_over: dict[str, "Scores"] = {}
    reliability: list[Bin] = []
    referral: list[Referral] = []
    figures: dict[str, Estimate]
    """Without those that are null. One that has no interval is its own bounds."""

    @model_validator(mode="before")
    @classmethod
    def _pair_with_intervals(cls, saved: Any) -> Any:
        if not isinstance(saved, dict):
            return saved
        figures = {
            name: {"value": value, "bounds": saved.get(f"{name}_ci") or (value, value)}
            for name, value in saved.items()
            if value is not None and (f"{name}_ci" in saved or isinstance(value, int | float))
        }
        return saved | {"figures": figures}


Metrics = dict[str, dict[str, Scores]]


class Summary(BaseModel, extra="allow"):
    """Of a training run that has finished."""

    chosen_round: int
    total_tokens_generated: int | None = None

    @property
    def warnings(self) -> list[str]:
        return [
            text for key, text in (self.model_extra or {}).items() if key.startswith("warning_")
        ]


def read_evaluation(folder: Path) -> tuple[Metrics, list[SavedTranscript]]:
    metrics, path = _read_whole(folder / "metrics.json", Metrics), folder / "transcripts.jsonl"
    for entry in read_entries(folder).values():
        for line, sets in entry.seconds.items():
            for name, taken in sets.items():
                if scores := (metrics or {}).get(line, {}).get(name):
                    scores.figures["seconds"] = Estimate(taken, (taken, taken))
    return metrics or {}, list(read_records(path, SavedTranscript)) if path.exists() else []


def read_training(folder: Path) -> tuple[Curves, Summary | None]:
    curves = _read_curves(folder / "rounds.csv") | _read_curves(folder / "validation.csv")
    return curves, _read_whole(folder / "metrics.json", Summary)


def read_records(path: Path, kind: type[Record], *, growing: bool = False) -> Iterator[Record]:
    """A line at a time, as one tree with its tokens can take tens of megabytes. A file that is
    `growing` may stop in the middle of a record."""
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                try:
                    if line.strip():
                        yield kind.model_validate_json(line)
                except ValueError as error:
                    if not growing or line.endswith(b"\n"):
                        cause = explain(error).replace(" at line 1 column ", " at column ")
                        raise InputError(f"{path}:{number}: {cause}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _read_whole(path: Path, kind: type[T]) -> T | None:
    try:
        return TypeAdapter(kind).validate_python(read_json(path)) if path.exists() else None
    except ValueError as error:
        raise InputError(f"{path}: {explain(error)}") from None


def _read_curves(path: Path) -> Curves:
    reader = csv.reader(io.StringIO(read_text(path) if path.exists() else ""))
    try:
        names, rows = next(reader, ["round"]), []
        if "round" not in names:
            raise ValueError("no column is named round")
        for row in filter(None, reader):
            if len(row) != len(names):
                raise ValueError(f"expected {len(names)} values, and found {len(row)}")
            rows.append({name: float(cell or "nan") for name, cell in zip(names, row, strict=True)})
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}:{reader.line_num}: {error}") from None
    return {name: {row["round"]: row[name] for row in rows} for name in names if rows}
