"""An evaluation, arranged by test set: each model's scores, and its commonest mistakes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from diagtree.report.records import Metrics, SavedTranscript, Scores
from diagtree.utils.text import fold

Mistake = tuple[str, str]
MARKERS = "osv^DPX<>"
_COLOURS = ["#1763b5", "#c9700c", "#9550a8", "#b03a5b"]
_TESTED = {"sft": ("#c9700c", "After fine-tuning, before RL"), "trained": ("#1763b5", "After RL")}
_BAYES = "A doctor who knows the probabilities that generated the cases, and ignores prices"
_REFERENCES = {
    "at_once": ("#8a94a3", "{first}, made to answer from the opening alone"),
    "all_facts": ("#4a5565", "{first}, shown every fact and result"),
    "bayes": ("#0b8068", _BAYES),
    "naive_bayes": ("#0b8068", "Naive Bayes on the training cases, asking by information gain"),
    "bayes_at_once": ("#74b9a8", "That doctor, from the opening alone"),
    "bayes_all_facts": ("#0a4f43", "That doctor, shown everything"),
}
_WITHOUT_REPEATS = "_without_repeats"
_LISTED_CONFUSIONS = 12


class Model(NamedTuple):
    name: str
    meaning: str
    is_reference: bool
    colour: str
    marker: str


class Row(NamedTuple):
    model: Model
    scores: Scores
    without_repeats: Scores | None = None


class Confusion(NamedTuple):
    truth: str | None
    answer: str | None
    by_model: dict[str, int]

    @property
    def most(self) -> int:
        return max(self.by_model.values())


class SetResults(NamedTuple):
    name: str
    rows: list[Row]
    transcripts: list[SavedTranscript]
    confusions: dict[Mistake, Confusion]

    @property
    def tested(self) -> list[Row]:
        """The rows that are not references. The last is the one that the report is about."""
        return [row for row in self.rows if not row.model.is_reference]


def describe_models(names: Iterable[str]) -> list[Model]:
    """Each once. The first is never a reference, whatever a user has called it."""
    models, distinct = [], list(dict.fromkeys(names))
    for place, name in enumerate(distinct):
        kind, _, owner = name.partition(":")
        is_reference = place > 0 and kind in _REFERENCES
        known = _REFERENCES if is_reference else _TESTED
        colour, meaning = known.get(
            kind if is_reference else name, (_COLOURS[place % len(_COLOURS)], "")
        )
        marker = MARKERS[place % len(MARKERS)]
        meaning = meaning.format(first=owner or distinct[0])
        models.append(Model(name, meaning, is_reference, colour, marker))
    return models


def by_set(
    metrics: Metrics, transcripts: Sequence[SavedTranscript], models: Sequence[Model]
) -> list[SetResults]:
    """A set's figures without its repeats go beside its own."""
    with_transcripts = dict.fromkeys(one.set for one in transcripts)
    names = dict.fromkeys(name for sets in metrics.values() for name in sets) | with_transcripts
    derived = {name + _WITHOUT_REPEATS for name in names} - set(with_transcripts)
    tested = [model.name for model in models if not model.is_reference]
    results = []
    for name in (name for name in names if name not in derived):
        rows = [
            Row(model, sets[name], sets.get(name + _WITHOUT_REPEATS))
            for model in models
            if name in (sets := metrics.get(model.name, {}))
        ]
        own = [one for one in transcripts if one.set == name]
        results.append(SetResults(name, rows, own, commonest(own, tested)))
    return results


def mistake_in(transcript: SavedTranscript) -> Mistake | None:
    """The truth and the answer, in a form that is the same however they were written."""
    if transcript.correct or transcript.protocol != "end_to_end" or transcript.truth is None:
        return None
    return fold(transcript.truth), fold(transcript.said or "")


def commonest(
    transcripts: Sequence[SavedTranscript], models: Sequence[str]
) -> dict[Mistake, Confusion]:
    """As many of each model's commonest, the last model's first. One model's alone would make
    it look the worse."""
    counts = {model: Counter[Mistake]() for model in models}
    worded: dict[Mistake, tuple[str | None, str | None]] = {}
    for one in transcripts:
        if one.model in counts and (mistake := mistake_in(one)):
            counts[one.model][mistake] += 1
            worded.setdefault(mistake, (one.truth, one.said))
    each = _LISTED_CONFUSIONS // max(len(models), 1)
    listed = [mistake for own in counts.values() for mistake, _ in own.most_common(each)]
    listed.sort(key=lambda mistake: [-counts[model][mistake] for model in reversed(models)])
    return {
        mistake: Confusion(*worded[mistake], {model: counts[model][mistake] for model in models})
        for mistake in listed
    }
