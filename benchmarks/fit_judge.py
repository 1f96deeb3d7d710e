"""Fits the semantic judge's weights: `python -m benchmarks.fit_judge ANSWERS`.

ANSWERS holds labelled answers as `diagtree audit` reads them, each with its `case`. The orders
in `labelled/` are model-written and model-labelled. Held-out pairs play no part in the
fit or in the figures printed here: they are written to `outputs/audit/`, for `diagtree audit`.
"""

import asyncio
import random
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

from benchmarks.fit_names import families
from benchmarks.fitting import ROOT, Rows, lot, public, rows_of, show
from diagtree.data.case import Exam
from diagtree.data.names import built_in_names
from diagtree.data.readers import read_cases
from diagtree.env.commitment import named_diagnosis
from diagtree.env.semantic.diagnoses import DiagnosisReader
from diagtree.env.semantic.evidence import WEIGHTS, Likeness
from diagtree.env.semantic.exams import ExamReader
from diagtree.inference.encoder import Encoder
from diagtree.utils.files import write_jsonl

FOLDS = 5
LOOKALIKE_WEIGHT = 0.1


def labelled_answers(path: Path) -> Rows:
    """A third of the cases are held out."""
    return [row | {"held_out": lot(row["case"]) % 3 == 0} for row in rows_of(path)]


def labelled_orders() -> Rows:
    cases = read_cases(public("agentclinic")["agentclinic"])
    return [
        row | {"exams": [exam.model_dump(exclude_none=True) for exam in cases[row["case"]].exams]}
        for row in rows_of(ROOT / "benchmarks/labelled/orders.jsonl")
    ]


def lookalikes(kind: str) -> list[tuple[str, str, bool]]:
    """From the families that the names' encoder never saw: pairs of names, and if they are one."""
    rng, pairs = random.Random(0), []
    for row in families():
        if row["kind"] == kind and row["unseen"]:
            for names, others in pairwise([*row["family"], row["family"][0]]):
                pairs += [(names[0], others[0], False), (names[0], rng.choice(names[1:]), True)]
    return pairs


def logistic(
    evidence: list[Any], labels: list[bool], cases: list[Any], more: list[tuple[Any, bool]]
) -> tuple[Any, Any]:
    """The weights, and each pair's chance under a fit that did not see its case. Every fit also
    has the `more` pairs, as near misses are too rare among the real ones."""
    usable = np.flatnonzero([one is not None for one in evidence])
    pairs = [(evidence[at], labels[at]) for at in usable] + [p for p in more if p[0] is not None]
    x, y = map(np.array, zip(*pairs, strict=True))
    scaler, real = StandardScaler().fit(x), np.arange(len(y)) < len(usable)
    x, weights, chances = (
        scaler.transform(x),
        np.where(real, 1, LOOKALIKE_WEIGHT),
        np.zeros(len(labels)),
    )
    for _, unseen in GroupKFold(FOLDS).split(usable, groups=np.array(cases)[usable]):
        seen = np.delete(np.arange(len(y)), unseen)
        fitted = LogisticRegression().fit(x[seen], y[seen], weights[seen])
        chances[usable[unseen]] = fitted.predict_proba(x[unseen])[:, 1]
    fitted = LogisticRegression().fit(x, y, weights)
    slopes = fitted.coef_[0] / scaler.scale_
    return np.append(slopes, fitted.intercept_[0] - slopes @ scaler.mean_), chances


async def fit_answers(reader: DiagnosisReader, rows: Rows) -> np.ndarray:
    async def evidence_for(answer: str, truth: str) -> np.ndarray | None:
        given = await reader.commitment(named_diagnosis(answer) or "", truth)
        return given and await reader.evidence(given, truth)

    evidence = await asyncio.gather(*(evidence_for(row["answer"], row["truth"]) for row in rows))
    more = [(await evidence_for(a, b), same) for a, b, same in lookalikes("diagnosis")]
    fitted, chances = logistic(evidence, [r["same"] for r in rows], [r["case"] for r in rows], more)
    show("answers", list(chances[:, None]), [{1} if row["same"] else set() for row in rows])
    return fitted


async def fit_orders(reader: ExamReader, rows: Rows) -> np.ndarray:
    """On the exams' own names. The same weights then serve for the labels inside a result."""
    pairs = [(row, at, Exam(**exam)) for row in rows for at, exam in enumerate(row["exams"], 1)]
    evidence = await asyncio.gather(*(reader.evidence(r["order"], e.name) for r, _, e in pairs))
    labels = [at in row["matching"] for row, at, _ in pairs]
    more = [(await reader.evidence(a, b), same) for a, b, same in lookalikes("exam")]
    fitted, chances = logistic(evidence, labels, [row["case"] for row, *_ in pairs], more)
    ends = np.cumsum([len(row["exams"]) for row in rows])[:-1]
    show("orders", np.split(chances, ends), [set(row["matching"]) for row in rows])
    return fitted


def to_fit(name: str, rows: Rows) -> Rows:
    write_jsonl(Path(f"outputs/audit/{name}.jsonl"), (row for row in rows if row["held_out"]))
    return [row for row in rows if not row["held_out"]]


async def main(answers: Path) -> None:
    parts, rows = (Encoder(None), Likeness(None), built_in_names()), labelled_answers(answers)
    diagnosis = await fit_answers(DiagnosisReader(*parts), to_fit("answers", rows))
    exam = await fit_orders(ExamReader(*parts), to_fit("orders", labelled_orders()))
    save_file({"diagnosis": diagnosis, "exam": exam}, WEIGHTS)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
