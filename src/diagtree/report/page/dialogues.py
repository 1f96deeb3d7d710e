"""The transcripts for the page: a row for each task, with every model's attempt at it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from diagtree.inference.endpoint import Message
from diagtree.report.page.confusions import Mistake, mistake_in
from diagtree.report.page.records import Dialogue
from diagtree.report.page.results import SetResults
from diagtree.report.page.texts import Texts, responder
from diagtree.utils.seeds import derive_seed

Row = dict[str, Any]


class Transcripts:
    """At most `limit` cases of each set. They are drawn by id, so how they went plays no part."""

    def __init__(self, sets: Sequence[SetResults], models: Sequence[str], limit: int) -> None:
        self._sets, self._models, self._texts = sets, list(models), Texts()
        cases = [_by_case(one.dialogues) for one in sets]
        drawn = [sorted(ids, key=lambda case: derive_seed("report", case))[:limit] for ids in cases]
        mistakes = [list(one.confusions) for one in sets]
        rows: list[dict[str, list[Row]]] = [{} for _ in sets]
        for one_of_each in zip_longest(*drawn):
            for place, case in enumerate(one_of_each):
                if case is not None:
                    rows[place][case] = self._rows_of(cases[place][case], mistakes[place])
            if self._texts.used >= 1:
                break
        self.cases, self.shown = sum(map(len, cases)), sum(map(len, rows))
        self._rows = [
            [row for case in ids for row in own.get(case, [])]
            for ids, own in zip(cases, rows, strict=True)
        ]

    def record(self) -> dict[str, Any]:
        sets = [
            {"rows": rows, "confusions": [[c.truth, c.answer] for c in one.confusions.values()]}
            for one, rows in zip(self._sets, self._rows, strict=True)
        ]
        return {"models": self._models, "sets": sets, **self._texts.record()}

    def _rows_of(self, dialogues: Sequence[Dialogue], mistakes: Sequence[Mistake]) -> list[Row]:
        """A model's nth single turn of a case is the same task as any other model's."""
        tasks: dict[tuple[str, int], dict[str, Dialogue]] = {}
        seen = Counter[tuple[str, str]]()
        for dialogue in dialogues:
            kind = "whole" if dialogue.protocol == "end_to_end" else dialogue.duty or "answer"
            seen[dialogue.model, kind] += 1
            tasks.setdefault((kind, seen[dialogue.model, kind]), {})[dialogue.model] = dialogue
        truth = self._texts.add(next((one.truth for one in dialogues if one.truth), None))
        about = {"case": dialogues[0].case, "truth": truth}
        return [
            about | {"kind": kind, "step": step, "by": self._attempts(by_model, mistakes)}
            for (kind, step), by_model in tasks.items()
        ]

    def _attempts(
        self, by_model: Mapping[str, Dialogue], mistakes: Sequence[Mistake]
    ) -> list[Row | None]:
        return [
            self._attempt(by_model[model], mistakes) if model in by_model else None
            for model in self._models
        ]

    def _attempt(self, dialogue: Dialogue, mistakes: Sequence[Mistake]) -> Row:
        add, mistake, exams = self._texts.add, mistake_in(dialogue), dialogue.exams or []
        record = {
            "roles": "".join(map(_role, dialogue.messages)),
            "texts": [add(message["content"]) for message in dialogue.messages],
            "answer": add(dialogue.diagnosis or dialogue.answer),
            "correct": int(dialogue.correct),
            "ended": None if dialogue.ended == "answered" else dialogue.ended,
            "cost": round(sum(exam.price for exam in exams), 2) if exams else None,
            "unsafe": any(exam.unsafe for exam in exams) or None,
            "leaked": dialogue.leaked or None,
            "confusion": mistakes.index(mistake) if mistake in mistakes else None,
        }
        return {name: value for name, value in record.items() if value is not None}


def _role(message: Message) -> str:
    return {"system": "s", "assistant": "a"}.get(message["role"]) or responder(message["content"])


def _by_case(dialogues: Sequence[Dialogue]) -> dict[str, list[Dialogue]]:
    cases: dict[str, list[Dialogue]] = {}
    for dialogue in dialogues:
        cases.setdefault(dialogue.case, []).append(dialogue)
    return cases
