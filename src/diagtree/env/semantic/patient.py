"""The patient who gives the one fact that is likeliest to answer the question, or none."""

from typing import TYPE_CHECKING

from diagtree.env.config import SemanticPatientConfig
from diagtree.env.patients import CANNOT_ANSWER, Chart, ExactPatient, FactsPatient, Patient
from diagtree.inference.encoder import EachOnce, find_encoder, is_readable

if TYPE_CHECKING:
    from diagtree.env.semantic.matcher import Matcher

_REMEMBERED_TEXTS = 8192


class SemanticPatient(Patient):
    """A plain question for a fact needs no model. Nor does a script that the model cannot read."""

    def __init__(self, config: SemanticPatientConfig) -> None:
        self._folder, self._threshold = find_encoder(config.encoder), config.threshold
        self._encoded = EachOnce(lambda texts: self._matcher.encode(texts), _REMEMBERED_TEXTS)

    @property
    def _matcher(self) -> "Matcher":
        from diagtree.env.semantic.adapted import fitted
        from diagtree.env.semantic.matcher import Matcher

        matcher: Matcher = fitted(Matcher, self._folder)
        return matcher

    async def respond(self, chart: Chart, question: str, seed: int) -> str:
        exact = await ExactPatient().respond(chart, question, seed)
        if exact != CANNOT_ANSWER or not chart.facts:
            return exact
        if not is_readable(question, *chart.facts):
            return await FactsPatient().respond(chart, question, seed)
        asked, opening, *facts = await self._encoded.get([question, chart.opening, *chart.facts])
        chance, place = self._matcher([asked], facts, opening)[0].sigmoid().max(0)
        return chart.facts[int(place)] if chance >= self._threshold else CANNOT_ANSWER
