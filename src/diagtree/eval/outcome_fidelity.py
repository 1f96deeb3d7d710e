"""How well a simulator foresees what treatments do to held-out patients."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from diagtree.data.case import Case, Effect, Exam
from diagtree.env.judges import Judge
from diagtree.env.lab import Simulator
from diagtree.env.treatments import effect_in, entry_of
from diagtree.env.world_text import in_time_order
from diagtree.eval.intervals import of_means, ratio
from diagtree.utils.concurrency import gather_all
from diagtree.utils.seeds import derive_seed


@dataclass
class Foresight:
    """For one patient."""

    matches: dict[Effect, list[bool]] = field(default_factory=lambda: defaultdict(list))
    """By the recorded effect, whether each made-up one was the same."""
    similarities: list[float] = field(default_factory=list)
    """Of each result that a treatment changes, made up after the recorded outcome."""


async def foresee(case: Case, simulator: Simulator, judge: Judge, seed: int) -> Foresight:
    known, found = in_time_order(case, seed), Foresight()

    async def draw(real: Exam, after: Sequence[Exam] = ()) -> Exam:
        own = derive_seed(seed, case.id, *(entry.name for entry in (*after, real)))
        result = await simulator.simulate(case, [*known, *after], real.name, own)
        return Exam(name=real.name, result=result)

    async def similarity(real: Exam, outcome: Exam) -> float:
        return await judge.similarity(await draw(real, [outcome]), real)

    treatments = case.treatment_effects
    outcomes = await gather_all(draw(entry_of(one)) for one in treatments)
    for one, outcome in zip(treatments, outcomes, strict=True):
        found.matches[one.effect].append(effect_in(outcome.result)[0] == one.effect)
    later = (similarity(exam, entry_of(one)) for one in treatments for exam in one.exams)
    found.similarities += await gather_all(later)
    return found


def outcome_scores(patients: Sequence[Foresight]) -> dict[str, Any]:
    """Most treatments do nothing, so each effect is also scored by itself."""

    def pooled(name: str, values: Sequence[Sequence[float]]) -> dict[str, Any]:
        counts = list(map(len, values))
        return of_means(name, ratio, list(map(sum, values)), counts) if any(counts) else {}

    scores = pooled("outcome_accuracy", [[*chain(*one.matches.values())] for one in patients])
    for effect in ("helps", "none", "harms"):
        scores |= pooled(f"outcome_recall_{effect}", [one.matches[effect] for one in patients])
    return scores | pooled("later_similarity", [one.similarities for one in patients])
