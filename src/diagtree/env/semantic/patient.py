"""The patient who gives the one fact that is likeliest to answer the question, or none."""

import numpy as np

from diagtree.env.config import SemanticPatientConfig
from diagtree.env.keywords import keywords
from diagtree.env.patients import CANNOT_ANSWER, Chart, ExactPatient, FactsPatient, Patient
from diagtree.env.semantic.evidence import coverage, probability, weights, words_of
from diagtree.inference.encoder import Encoder, is_readable


async def fact_evidence(encoder: Encoder, chart: Chart, question: str) -> np.ndarray:
    """A row for each fact. A word counts less if it is in the opening, which the doctor knows."""
    asked, told = words_of(question), [words_of(fact) for fact in chart.facts]
    whole = await encoder.cosines(chart.facts, [question, chart.opening, *asked])
    by_word = await encoder.cosines([word for words in told for word in words], asked)
    new = 1 - (await coverage(encoder, asked, words_of(chart.opening))).clip(0, 1) ** 2
    fresh = keywords(question) - keywords(chart.opening)
    rows = []
    for fact, (alike, opening, *topics), pairs in zip(
        chart.facts, whole, np.split(by_word, np.cumsum([len(w) for w in told])[:-1]), strict=True
    ):
        answered = pairs.max(axis=0) * new
        rows.append(
            [
                *(alike, alike - whole[:, 0].max(), opening, max(topics), pairs.max(axis=1).mean()),
                *(answered.max(), answered.max() ** 2, answered.sum() / max(new.sum(), 0.1)),
                len(fresh & keywords(fact)) / max(len(fresh), 1),
            ]
        )
    return np.array(rows)


class SemanticPatient(Patient):
    """A plain question for a fact needs no model. Nor does a script that the model cannot read."""

    def __init__(self, config: SemanticPatientConfig) -> None:
        self._encoder, self._threshold = Encoder(config.encoder), config.threshold

    async def respond(self, chart: Chart, question: str, seed: int) -> str:
        exact = await ExactPatient().respond(chart, question, seed)
        if exact != CANNOT_ANSWER or not chart.facts:
            return exact
        if not is_readable(question, *chart.facts):
            return await FactsPatient().respond(chart, question, seed)
        asked, *facts = await self._encoder.embed([question, *chart.facts])
        # Which topics answer which was learnt: a drug's name answers a question about medicines.
        topics = np.array(facts) @ (asked @ weights("topics"))
        evidence = await fact_evidence(self._encoder, chart, question)
        chances = probability(evidence, weights("fact"), topics)
        return chart.facts[chances.argmax()] if chances.max() >= self._threshold else CANNOT_ANSWER
