"""An evaluation, arranged by test set, and what its lines and figures mean."""

from collections.abc import Sequence
from dataclasses import dataclass

from diagtree.report.page.confusions import Confusion, Mistake, commonest
from diagtree.report.page.records import Dialogue, Metrics, Scores

_WITHOUT_REPEATS = "_without_repeats"
_MODELS = {"sft": "After fine-tuning, before RL", "trained": "After RL"}
_REFERENCES = {
    "at_once": "{first}, made to answer from the opening alone",
    "all_facts": "{first}, shown every fact and result",
    "bayes": "A doctor who knows the clinic's probabilities, and ignores prices",
    "bayes_at_once": "That doctor, from the opening alone",
    "bayes_all_facts": "That doctor, shown everything",
}
_COLOURS = {
    "sft": "#c9700c",
    "trained": "#1763b5",
    "at_once": "#8a94a3",
    "all_facts": "#4a5565",
    "bayes": "#0b8068",
    "bayes_at_once": "#74b9a8",
    "bayes_all_facts": "#0a4f43",
}
_OTHER_COLOURS = ["#1763b5", "#c9700c", "#9550a8", "#b03a5b"]
_MARKERS = "osv^DPX<>"


@dataclass(frozen=True)
class Model:
    name: str
    meaning: str
    is_reference: bool
    colour: str
    marker: str


@dataclass(frozen=True)
class Line:
    model: Model
    scores: Scores
    without_repeats: Scores | None


@dataclass(frozen=True)
class SetResults:
    name: str
    lines: list[Line]
    dialogues: list[Dialogue]
    confusions: dict[Mistake, Confusion]

    @property
    def tested(self) -> list[Line]:
        """The lines that are not references. The last is the one that the report is about."""
        return [line for line in self.lines if not line.model.is_reference]


def models_in(metrics: Metrics, dialogues: Sequence[Dialogue]) -> list[Model]:
    """The first is never a reference, whatever a user has called it."""
    names = list(dict.fromkeys([*metrics, *(dialogue.model for dialogue in dialogues)]))
    models = []
    for place, name in enumerate(names):
        is_reference = place > 0 and name in _REFERENCES
        meaning = (
            _REFERENCES[name].format(first=names[0]) if is_reference else _MODELS.get(name, "")
        )
        colour = _COLOURS.get(name, _OTHER_COLOURS[place % len(_OTHER_COLOURS)])
        models.append(Model(name, meaning, is_reference, colour, _MARKERS[place % len(_MARKERS)]))
    return models


def by_set(
    metrics: Metrics, dialogues: Sequence[Dialogue], models: Sequence[Model]
) -> list[SetResults]:
    """A set's figures without its repeats go beside its own."""
    with_dialogues = dict.fromkeys(dialogue.set for dialogue in dialogues)
    names = dict.fromkeys(name for sets in metrics.values() for name in sets) | with_dialogues
    derived = {name + _WITHOUT_REPEATS for name in names} - set(with_dialogues)
    tested = [model.name for model in models if not model.is_reference]
    results = []
    for name in (name for name in names if name not in derived):
        lines = [
            Line(model, sets[name], sets.get(name + _WITHOUT_REPEATS))
            for model in models
            if name in (sets := metrics.get(model.name, {}))
        ]
        own = [dialogue for dialogue in dialogues if dialogue.set == name]
        results.append(SetResults(name, lines, own, commonest(own, tested)))
    return results
