"""The judge that decides by names where they suffice, and otherwise by meaning."""

from collections.abc import Sequence

from diagtree.data.case import Case, Exam
from diagtree.data.names import Names
from diagtree.env.config import SemanticJudgeConfig
from diagtree.env.judges import LexicalJudge, labels_in
from diagtree.env.semantic.diagnoses import DiagnosisReader
from diagtree.env.semantic.evidence import Likeness, probability, weights
from diagtree.env.semantic.exams import ExamReader
from diagtree.inference.encoder import Encoder, is_readable
from diagtree.utils.concurrency import gather_all

# A record has many more labels than exams, and so many more chances of a false match.
_SURE_OF_A_PART = 0.85


class SemanticJudge(LexicalJudge):
    """Text in a script that the encoder cannot read is judged by names alone."""

    name = "semantic"

    def __init__(self, config: SemanticJudgeConfig, names: Names) -> None:
        super().__init__(names)
        self._config, parts = config, (Encoder(config.encoder), Likeness(config.encoder), names)
        self._diagnoses, self._exams = DiagnosisReader(*parts), ExamReader(*parts)

    def weakness(self, cases: Sequence[Case]) -> str | None:
        if any(case.asks_for == "plan" for case in cases):
            return super().weakness(cases)
        judged = [case.truth for case in cases if not case.options]
        if is_readable(*judged, *(exam.name for case in cases for exam in case.exams)):
            return None
        return (
            "the semantic judge reads only English, and took other scripts by their exact words, "
            "so these figures are too low; choose judge=llm"
        )

    async def same_diagnosis(self, answer: str, truth: str) -> bool:
        if self.names.in_full(answer) in self.names.spellings(truth):
            return True
        if not is_readable(answer, truth):
            return await super().same_diagnosis(answer, truth)
        if not (given := await self._diagnoses.commitment(answer, truth)):
            return False
        second = None if self._config.strict else given.second_name
        for name in filter(None, [given.statement, second]):
            if await super().same_diagnosis(name, truth):
                return True
        if (evidence := await self._diagnoses.evidence(given, truth)) is None:
            return False
        return probability(evidence, weights("diagnosis")) >= self._config.threshold

    async def match_exams(self, ordered: Sequence[str], known: Sequence[str]) -> list[set[int]]:
        by_name = await super().match_exams(ordered, known)
        return [
            places or set(await self._likeliest(order, known, self._config.exam_threshold))
            for order, places in zip(ordered, by_name, strict=True)
        ]

    async def find_exams(self, ordered: str, record: Sequence[Exam]) -> list[Exam]:
        """A part counts only if its exam is of the specimen that was ordered."""
        if not record or not is_readable(ordered):
            return await super().find_exams(ordered, record)
        if named := [exam for exam in record if self.names.same_exam(ordered, exam.name)]:
            return named
        suggested = await gather_all(
            map(self._exams.specimen, [ordered, *(exam.name for exam in record)])
        )
        wanted, *specimens = (specimen or "blood" for specimen in suggested)
        prefix = "" if wanted == "blood" else f"{wanted} "
        parts = [
            (prefix + label, exam)
            for exam, specimen in zip(record, specimens, strict=True)
            if specimen == wanted
            for label in labels_in(exam.result)
        ]
        if named := [exam for part, exam in parts if self.names.same_exam(ordered, part)]:
            return named[:1]
        threshold = self._config.exam_threshold
        if places := await self._likeliest(ordered, [exam.name for exam in record], threshold):
            return [record[at] for at in places]
        sure = max(threshold, _SURE_OF_A_PART)
        places = await self._likeliest(ordered, [part for part, _ in parts], sure)
        return [parts[at][1] for at in places[:1]]

    async def _likeliest(self, ordered: str, known: Sequence[str], threshold: float) -> list[int]:
        """Several only if they share a name."""
        chances = await gather_all(self._chance(ordered, name) for name in known)
        if not chances or max(chances) < threshold:
            return []
        best = known[chances.index(max(chances))]
        return [at for at, name in enumerate(known) if name == best]

    async def _chance(self, ordered: str, known: str) -> float:
        if not is_readable(ordered, known):
            return 0.0
        evidence = await self._exams.evidence(ordered, known)
        return 0.0 if evidence is None else probability(evidence, weights("exam"))
