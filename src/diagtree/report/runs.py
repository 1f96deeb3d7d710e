"""Several runs in one report: what they differ in, and their paired differences."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, Self

from diagtree.env.consultation import BUDGET_LINE
from diagtree.eval.folder import read_provenance
from diagtree.eval.metrics import difference
from diagtree.report.records import Estimate, Metrics, SavedTranscript, read_evaluation
from diagtree.report.results import describe_models
from diagtree.utils.errors import InputError
from diagtree.utils.provenance import Provenance

_Right = dict[str, dict[str, list[bool]]]
"""By set and by case, whether each sample was right."""
_Patient = tuple[str, tuple[str, ...], str | None]
"""Its set, the lines of its opening, and its answer."""


class SavedRun(NamedTuple):
    name: str
    metrics: Metrics
    transcripts: list[SavedTranscript]
    made_by: dict[str, Provenance]

    @classmethod
    def read(cls, name: str, folder: Path) -> Self:
        """Without the reference lines. Each model is named after the run too."""
        metrics, transcripts = read_evaluation(folder)
        if not (metrics and transcripts):
            raise InputError(f"{name}: it has no metrics.json and transcripts.jsonl to compare")
        tested = [model.name for model in describe_models(metrics) if not model.is_reference]
        names = {model: f"{name} / {model}" for model in tested}
        kept = [one for one in transcripts if one.model in names]
        renamed = [one.model_copy(update={"model": names[one.model]}) for one in kept]
        own = {names[model]: metrics[model] for model in tested}
        return cls(name, own, renamed, read_provenance(folder))

    @property
    def compared(self) -> list[str]:
        """Of a project's two models, the trained one."""
        trained = f"{self.name} / trained"
        return [trained] if trained in self.metrics else list(self.metrics)

    def described(self) -> dict[str, str]:
        """Its settings, versions and checksums. A step's name is added only if it has its own."""
        found: dict[str, str] = {}
        for step, made in self.made_by.items():
            values = {
                key: json.dumps(one, ensure_ascii=False) for key, one in made.settings.items()
            }
            values |= {f"version of {name}": one for name, one in made.versions.items()}
            values |= {f"checksum of {file}": one[:12] for file, one in made.inputs.items()}
            values[f"code of {step}"] = made.code[:12]
            for key, value in values.items():
                found[key if found.get(key, value) == value else f"{key} in {step}"] = value
        return found

    def right(self, model: str) -> _Right:
        right: _Right = defaultdict(lambda: defaultdict(list))
        for one in self.transcripts:
            if one.model == model and one.protocol == "end_to_end":
                right[one.set][one.case].append(one.correct)
        return right

    def patients(self) -> dict[tuple[str, str], _Patient]:
        """By set and id."""
        found = {}
        for one in self.transcripts:
            if one.protocol == "end_to_end":
                lines = one.messages[1]["content"].splitlines()
                opening = tuple(line for line in lines if not line.startswith(BUDGET_LINE))
                found[one.set, one.case] = one.set, opening, one.truth
        return found


def with_shared_ids(runs: list[SavedRun]) -> list[SavedRun]:
    """Each case takes the id that it has in the first run with it.

    A sheet's ids shift when a row is added, so a case is known by its opening and its answer. Only
    where a run has several with the same ones does the id count too.
    """
    patients = [run.patients() for run in runs]
    alike = {one for own in patients for one, times in Counter(own.values()).items() if times > 1}
    names: dict[tuple[_Patient, str], str] = {}
    taken: set[tuple[str, str]] = set()
    renamed = []
    for run, own in zip(runs, patients, strict=True):
        ids = {}
        for (name, case), patient in own.items():
            if (key := (patient, case if patient in alike else "")) not in names:
                names[key] = f"{case} of {run.name}" if (name, case) in taken else case
                taken.add((name, case))
            ids[name, case] = names[key]
        transcripts = [
            one.model_copy(update={"case": ids.get((one.set, one.case), one.case)})
            for one in run.transcripts
        ]
        renamed.append(run._replace(transcripts=transcripts))
    return renamed


class Pairing(NamedTuple):
    set: str
    model: str
    cases: int
    """That both had."""
    gain: Estimate | None
    only_model: int
    only_baseline: int
    """These count the cases in which the one was right more often than the other."""


class Comparison(NamedTuple):
    runs: list[str]
    baseline: str
    pairings: list[Pairing]
    differences: dict[str, list[str]]
    unknown: list[str]
    """The runs that do not say how they were made."""


def compare_runs(runs: list[SavedRun]) -> Comparison:
    (baseline, theirs), *others = ((m, run.right(m)) for run in runs for m in run.compared)
    described = [run.described() for run in runs]
    known = list(filter(None, described))
    differing = [k for k in dict.fromkeys(k for one in known for k in one) if _differs(k, known)]
    differing.sort(key=lambda key: (" of " in key, key))
    return Comparison(
        [run.name for run in runs],
        baseline,
        [pairing for model, ours in others for pairing in _pairings(model, ours, theirs)],
        {key: [one.get(key, "") for one in described] for key in differing},
        [run.name for run in runs if not run.made_by],
    )


def _differs(key: str, described: list[dict[str, str]]) -> bool:
    return len({one.get(key) for one in described}) > 1


def _pairings(model: str, ours: _Right, theirs: _Right) -> Iterator[Pairing]:
    for name, own in ours.items():
        other = theirs.get(name, {})
        found = difference(own, other)
        value, bounds = found["difference"], found["difference_ci"]
        gain = None if value is None else Estimate(value, bounds or (value, value))
        gaps = [fmean(own[case]) - fmean(other[case]) for case in own if case in other]
        ahead, behind = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
        yield Pairing(name, model, found["cases"], gain, ahead, behind)
