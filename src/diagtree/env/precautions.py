"""The questions and exams that, in the training cases, show a treatment to be contraindicated."""

from collections import defaultdict
from collections.abc import Iterable

from diagtree.data.case import Case
from diagtree.env.actions import Ask, Inquiry, Order
from diagtree.env.consultation import Consultation
from diagtree.env.patients import question_for
from diagtree.utils.text import fold


def check_for(contraindication: str, case: Case) -> Inquiry | None:
    """None if the opening tells it, or nothing does."""
    why = fold(contraindication)
    if why in fold(case.opening):
        return None
    facts = (Ask(question_for(fact)) for fact in case.facts if why in fold(fact))
    exams = (Order(exam.name) for exam in case.exams if why in fold(exam.name))
    return next(facts, None) or next(exams, None)


class Precautions:
    def __init__(self, cases: Iterable[Case]) -> None:
        self._checks: dict[str, dict[Inquiry, None]] = defaultdict(dict)
        for case in cases:
            for one in case.treatment_effects:
                if one.contraindication and (check := check_for(one.contraindication, case)):
                    self._checks[one.name][check] = None

    def outstanding(self, treatment: str, state: Consultation) -> list[Inquiry]:
        """Those that this patient's record could answer, and that the doctor has not yet made."""
        if not (checks := self._checks.get(treatment)):
            return []
        heard, done = {t.observation for t in state.turns}, {fold(e.exam) for e in state.exams}
        questions = {question_for(fact) for fact in state.case.facts if fact not in heard}
        exams = {exam.name for exam in state.case.exams if fold(exam.name) not in done}
        return [one for one in checks if one.text in (questions if isinstance(one, Ask) else exams)]
