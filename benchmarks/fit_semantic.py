"""Fits the semantic judge's and patient's weights: `python -m benchmarks.fit_semantic ANSWERS`.

ANSWERS holds labelled answers as `diagtree audit` reads them, each with its `case`. The questions
and orders in `labelled/` are model-written and model-labelled. Held-out pairs play no part in the
fit or in the figures printed here: they are written to `outputs/audit/`, for `diagtree audit`.
"""

import asyncio
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from diagtree.data.case import Exam
from diagtree.data.names import built_in_names
from diagtree.data.readers import read_cases
from diagtree.data.recipes import fetch, read_recipe
from diagtree.env.commitment import named_diagnosis
from diagtree.env.patients import Chart
from diagtree.env.semantic.diagnoses import DiagnosisReader
from diagtree.env.semantic.evidence import WEIGHTS
from diagtree.env.semantic.exams import ExamReader
from diagtree.env.semantic.patient import fact_evidence
from diagtree.inference.encoder import Encoder
from diagtree.utils.files import read_jsonl, write_jsonl
from diagtree.utils.text import without_bullets

ROOT = Path(__file__).parent.parent
Rows = list[dict[str, Any]]
FOLDS = 5
TOPIC_PENALTY = 0.03
THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7)


def rows_of(path: Path) -> Rows:
    return [row for _, row in read_jsonl(path)]


def public(recipe: str) -> dict[str, Path]:
    return {one.name: fetch(one) for one in read_recipe(ROOT / f"conf/sets/{recipe}.yaml").files}


def labelled_answers(path: Path) -> Rows:
    """A third of the cases are held out."""
    rows = rows_of(path)
    lots = (int(hashlib.sha256(row["case"].encode()).hexdigest(), 16) for row in rows)
    return [row | {"held_out": lot % 3 == 0} for row, lot in zip(rows, lots, strict=True)]


def labelled_questions() -> Rows:
    """Facts are numbered as in MediQ's own files."""
    cases = {(name, c["id"]): c for name, path in public("mediq").items() for c in rows_of(path)}
    rows = rows_of(ROOT / "benchmarks/labelled/questions.jsonl")
    for row in rows:
        case = cases[row["set"], row["case"]]
        row |= {"opening": case["context"][0], "facts": without_bullets(case["facts"])}
    return rows


def labelled_orders() -> Rows:
    cases = read_cases(public("agentclinic")["agentclinic"])
    return [
        row | {"exams": [exam.model_dump(exclude_none=True) for exam in cases[row["case"]].exams]}
        for row in rows_of(ROOT / "benchmarks/labelled/orders.jsonl")
    ]


def logistic(evidence: list[Any], labels: list[bool], cases: list[Any]) -> tuple[Any, Any]:
    """The weights, and each pair's chance under a fit that did not see its case."""
    usable = np.array([one is not None for one in evidence])
    x, y = np.array([one for one in evidence if one is not None]), np.array(labels)[usable]
    model, chances = make_pipeline(StandardScaler(), LogisticRegression()), np.zeros(len(labels))
    folds = GroupKFold(FOLDS).split(x, y, np.array(cases)[usable])
    chances[usable] = cross_val_predict(model, x, y, cv=folds, method="predict_proba")[:, 1]
    scaler, fitted = model.fit(x, y)
    slopes = fitted.coef_[0] / scaler.scale_
    return np.append(slopes, fitted.intercept_[0] - slopes @ scaler.mean_), chances


def show(name: str, chances: list[np.ndarray], right: list[set[int]]) -> None:
    """Of choosing each row's likeliest candidate, if it passes the threshold."""
    best = np.array([one.max(initial=0) for one in chances])
    hit = (
        np.array([len(c) and c.argmax() + 1 in r for c, r in zip(chances, right, strict=True)]) > 0
    )
    some = np.array(list(map(bool, right)))
    for threshold in THRESHOLDS:
        given = best >= threshold
        agreed, wrong = np.where(given, hit, ~some).mean(), (given & ~hit).mean()
        recall, precision = (given & hit)[some].mean(), hit[given].mean()
        print(f"{name} at {threshold}: {agreed=:.3f} {recall=:.3f} {precision=:.3f} {wrong=:.3f}")


async def fit_answers(encoder: Encoder, rows: Rows) -> dict[str, np.ndarray]:
    reader = DiagnosisReader(encoder, built_in_names())

    async def evidence_for(row: dict[str, Any]) -> np.ndarray | None:
        given = await reader.commitment(named_diagnosis(row["answer"]) or "", row["truth"])
        return given and await reader.evidence(given, row["truth"])

    evidence = await asyncio.gather(*map(evidence_for, rows))
    fitted, chances = logistic(evidence, [r["same"] for r in rows], [r["case"] for r in rows])
    show("answers", list(chances[:, None]), [{1} if row["same"] else set() for row in rows])
    return {"diagnosis": fitted}


async def fit_orders(encoder: Encoder, rows: Rows) -> dict[str, np.ndarray]:
    """On the exams' own names. The same weights then serve for the labels inside a result."""
    reader = ExamReader(encoder, built_in_names())
    pairs = [(row, at, Exam(**exam)) for row in rows for at, exam in enumerate(row["exams"], 1)]
    evidence = await asyncio.gather(*(reader.evidence(r["order"], e.name) for r, _, e in pairs))
    labels = [at in row["matching"] for row, at, _ in pairs]
    fitted, chances = logistic(evidence, labels, [row["case"] for row, *_ in pairs])
    ends = np.cumsum([len(row["exams"]) for row in rows])[:-1]
    show("orders", np.split(chances, ends), [set(row["matching"]) for row in rows])
    return {"exam": fitted}


async def fit_questions(encoder: Encoder, rows: Rows) -> dict[str, np.ndarray]:
    """A logistic model with one more term: a bilinear form of the question's and fact's vectors."""
    charts = [Chart(row["opening"], row["facts"]) for row in rows]
    asking = map(fact_evidence, [encoder] * len(rows), charts, [row["question"] for row in rows])
    evidence = torch.tensor(np.concatenate(await asyncio.gather(*asking))).float()
    questions = torch.tensor(await encoder.embed([row["question"] for row in rows]))
    facts = torch.tensor(await encoder.embed([fact for row in rows for fact in row["facts"]]))
    sizes = [len(row["facts"]) for row in rows]
    asker = torch.arange(len(rows)).repeat_interleave(torch.tensor(sizes))
    labels = [at + 1 in row["answering"] for row in rows for at in range(len(row["facts"]))]
    mean, spread = evidence.mean(0), evidence.std(0)
    scaled, y = (evidence - mean) / spread, torch.tensor(labels).float()

    def fit(chosen: Any) -> tuple[Callable[[], torch.Tensor], list[torch.Tensor]]:
        shapes = evidence.shape[1:], (), (facts.shape[1],) * 2
        slopes, bias, topics = parameters = [torch.zeros(s, requires_grad=True) for s in shapes]
        optimizer = torch.optim.LBFGS(parameters, max_iter=40, line_search_fn="strong_wolfe")

        def logits() -> torch.Tensor:
            return scaled @ slopes + bias + ((questions @ (30 * topics))[asker] * facts).sum(1)

        def loss() -> torch.Tensor:
            optimizer.zero_grad()
            errors = torch.nn.BCEWithLogitsLoss(reduction="sum")(logits()[chosen], y[chosen])
            (total := errors + TOPIC_PENALTY * (30 * topics).square().sum()).backward()
            return total

        optimizer.step(loss)
        return logits, [slopes.detach() / spread, bias.detach(), 30 * topics.detach()]

    chances, cases = torch.zeros(len(y)), np.array([f"{r['set']}{r['case']}" for r in rows])
    for seen, unseen in GroupKFold(FOLDS).split(y, y, cases[asker]):
        chances[unseen] = fit(seen)[0]().detach().sigmoid()[unseen]
    show(
        "questions", [c.numpy() for c in chances.split(sizes)], [set(r["answering"]) for r in rows]
    )
    slopes, bias, topics = fit(slice(None))[1]
    return {"fact": np.append(slopes, bias - slopes @ mean), "topics": topics.half().numpy()}


async def main(answers: Path) -> None:
    encoder, fitted = Encoder(None), {}
    for name, rows, fit in [
        ("answers", labelled_answers(answers), fit_answers),
        ("orders", labelled_orders(), fit_orders),
        ("questions", labelled_questions(), fit_questions),
    ]:
        write_jsonl(Path(f"outputs/audit/{name}.jsonl"), (row for row in rows if row["held_out"]))
        fitted |= await fit(encoder, [row for row in rows if not row["held_out"]])
    save_file(fitted, WEIGHTS)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
