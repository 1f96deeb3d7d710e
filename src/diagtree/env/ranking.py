"""How good a differential is."""

from collections.abc import Sequence
from dataclasses import dataclass

from diagtree.env.consultation import Consultation
from diagtree.env.differential import TOP, Candidate
from diagtree.env.judges import Judge
from diagtree.utils.text import fold


@dataclass(frozen=True, slots=True)
class RankingScore:
    place: int | None
    """Of the truth in the list, from 0."""
    brier: float
    """From 0, for certainty in the truth, to 2, for certainty in anything else."""

    @property
    def in_top(self) -> bool:
        return self.place is not None and self.place < TOP


def candidates_of(end: Consultation) -> Sequence[Candidate]:
    """One name is a claim of certainty."""
    return end.differential or ([Candidate(end.answer, 1.0)] if end.answer else [])


async def place_of(condition: str, end: Consultation, judge: Judge) -> int | None:
    """Only the first item that names it counts. Otherwise a wrong guess could be spread over its
    synonyms, at no risk."""
    options = end.case.options
    for place, (name, _) in enumerate(candidates_of(end)):
        if options and fold(options[name]) == fold(condition):
            return place
        if not options and await judge.same_diagnosis(name, condition):
            return place
    return None


async def score_ranking(end: Consultation, judge: Judge) -> RankingScore:
    """A condition that is not listed has been given a probability of 0."""
    return scored(candidates_of(end), await place_of(end.case.truth, end, judge))


def scored(candidates: Sequence[Candidate], place: int | None) -> RankingScore:
    errors = [(chance - (at == place)) ** 2 for at, (_, chance) in enumerate(candidates)]
    return RankingScore(place, sum(errors) + (place is None))
