"""Which diagnoses are taken for which, in whole consultations."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from diagtree.report.page.records import Dialogue
from diagtree.utils.text import fold

_LISTED = 12
Mistake = tuple[str, str]


@dataclass(frozen=True)
class Confusion:
    truth: str
    answer: str | None
    counts: dict[str, int]
    """By model."""

    @property
    def most(self) -> int:
        return max(self.counts.values())


def mistake_in(dialogue: Dialogue) -> Mistake | None:
    """The truth and the answer, in a form that is the same however they were written."""
    if dialogue.correct or dialogue.protocol != "end_to_end" or dialogue.truth is None:
        return None
    return fold(dialogue.truth), fold(_answer(dialogue) or "")


def commonest(dialogues: Sequence[Dialogue], models: Sequence[str]) -> dict[Mistake, Confusion]:
    """As many of each model's commonest, the last model's first. One model's alone would make
    it look the worse."""
    counts = {model: Counter[Mistake]() for model in models}
    examples: dict[Mistake, Dialogue] = {}
    for dialogue in dialogues:
        if dialogue.model in counts and (mistake := mistake_in(dialogue)):
            counts[dialogue.model][mistake] += 1
            examples.setdefault(mistake, dialogue)
    each = _LISTED // max(len(models), 1)
    listed = [mistake for own in counts.values() for mistake, _ in own.most_common(each)]
    ranked = sorted(listed, key=lambda one: [-counts[model][one] for model in reversed(models)])
    return {
        mistake: Confusion(
            examples[mistake].truth or "",
            _answer(examples[mistake]),
            {model: counts[model][mistake] for model in models},
        )
        for mistake in ranked
    }


def _answer(dialogue: Dialogue) -> str | None:
    return dialogue.diagnosis or dialogue.answer
