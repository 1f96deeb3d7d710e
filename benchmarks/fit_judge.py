"""Fits the semantic judge's weights: `python -m benchmarks.fit_judge ANSWERS`.

ANSWERS holds labelled answers as `diagtree audit` reads them, each with its `case`. The orders
in `labelled/` are model-written and model-labelled. Held-out pairs play no part in the
fit or in the figures printed here: they are written to `outputs/audit/`, for `diagtree audit`.
"""

import asyncio
import sys
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.fitting import ROOT, Rows, lot, public, rows_of, show, to_fit
from diagtree.data.case import Exam
from diagtree.data.names import built_in_names
from diagtree.data.readers import read_cases
from diagtree.env.commitment import named_diagnosis
from diagtree.env.semantic.diagnoses import DiagnosisReader
from diagtree.env.semantic.evidence import WEIGHTS, Likeness
from diagtree.env.semantic.exams import ExamReader
from diagtree.inference.encoder import Encoder

FOLDS = 5


def labelled_answers(path: Path) -> Rows:
    """A third of the cases are held out."""
    return [row | {"held_out": lot(row["case"]) % 3 == 0} for row in rows_of(path)]


def labelled_orders() -> Rows:
    cases = read_cases(public("agentclinic")["agentclinic"])
    return [
        row | {"exams": [exam.model_dump(exclude_none=True) for exam in cases[row["case"]].exams]}
        for row in rows_of(ROOT / "benchmarks/labelled/orders.jsonl")
    ]


def logistic(evidence: list[Any], labels: list[bool], cases: list[Any]) -> tuple[Any, Any]:
    """The weights, and each pair's chance under a fit that did not see its case. Vetoed pairs are
    fitted to as well, or the rest would look far likelier than they are."""
    usable = np.array([one is not None for one in evidence])
    rows, y = np.array([one for one in evidence if one is not None]), np.array(labels)[usable]
    x, allowed = rows[:, :-1], 1 - rows[:, -1]
    model, chances = make_pipeline(StandardScaler(), LogisticRegression()), np.zeros(len(labels))
    folds = GroupKFold(FOLDS).split(x, y, np.array(cases)[usable])
    chances[usable] = (
        allowed * cross_val_predict(model, x, y, cv=folds, method="predict_proba")[:, 1]
    )
    scaler, fitted = model.fit(x, y)
    slopes = fitted.coef_[0] / scaler.scale_
    return np.append(slopes, fitted.intercept_[0] - slopes @ scaler.mean_), chances


async def fit_answers(reader: DiagnosisReader, rows: Rows) -> np.ndarray:
    async def evidence_for(answer: str, truth: str) -> np.ndarray | None:
        given = await reader.commitment(named_diagnosis(answer) or "", truth)
        return given and await reader.evidence(given, truth)

    evidence = await asyncio.gather(*(evidence_for(row["answer"], row["truth"]) for row in rows))
    fitted, chances = logistic(evidence, [r["same"] for r in rows], [r["case"] for r in rows])
    show("answers", list(chances[:, None]), [{1} if row["same"] else set() for row in rows])
    return fitted


async def fit_orders(reader: ExamReader, rows: Rows) -> np.ndarray:
    """On the exams' own names. The same weights then serve for the labels inside a result."""
    pairs = [(row, at, Exam(**exam)) for row in rows for at, exam in enumerate(row["exams"], 1)]
    evidence = await asyncio.gather(*(reader.evidence(r["order"], e.name) for r, _, e in pairs))
    labels = [at in row["matching"] for row, at, _ in pairs]
    fitted, chances = logistic(evidence, labels, [row["case"] for row, *_ in pairs])
    ends = np.cumsum([len(row["exams"]) for row in rows])[:-1]
    show("orders", np.split(chances, ends), [set(row["matching"]) for row in rows])
    return fitted


async def main(answers: Path) -> None:
    parts, rows = (Encoder(None), Likeness(None), built_in_names()), labelled_answers(answers)
    diagnosis = await fit_answers(DiagnosisReader(*parts), to_fit("answers", rows))
    exam = await fit_orders(ExamReader(*parts), to_fit("orders", labelled_orders()))
    save_file({"diagnosis": diagnosis, "exam": exam}, WEIGHTS)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
