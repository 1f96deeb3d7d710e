"""The text that a world model continues, in the format of the published DiagGym model."""

import random
from collections.abc import Callable, Sequence

from diagtree.data.case import Case, Exam
from diagtree.utils.errors import OutageError
from diagtree.utils.seeds import derive_seed

SEPARATOR = "<SEP>"
END_OF_TEXT = "<|endoftext|>"


def as_data(text: str) -> str:
    """Breaks up the separator, so that a case or an order cannot end a result."""
    return text.replace(SEPARATOR, f"< {SEPARATOR[1:]}")


def in_time_order(case: Case, seed: int) -> list[Exam]:
    """Ties are shuffled. Exams without a time come last, as they are listed."""
    timed = [exam for exam in case.exams if exam.time is not None]
    random.Random(derive_seed(seed, "ties", case.id)).shuffle(timed)
    timed.sort(key=lambda exam: exam.time or 0)
    return timed + [exam for exam in case.exams if exam.time is None]


def header(case: Case) -> str:
    return as_data(
        f"{case.patient_profile()}\n\nFinal Diagnosis:\n{case.truth}"
        "\nThe following summarizes the results from the patient's medical examination:\n"
    )


def request(exam: str) -> str:
    return f"Exam name:\n{as_data(exam)}\nExam results:\n"


def entry(exam: Exam) -> list[str]:
    return [request(exam.name), as_data(exam.result), SEPARATOR]


def prompt(case: Case, known: Sequence[Exam], exam: str) -> list[str]:
    """In pieces, which are tokenised one by one, as they are in training."""
    return [header(case), *(piece for earlier in known for piece in entry(earlier)), request(exam)]


def that_fit(
    case: Case, known: Sequence[Exam], exam: str, size: Callable[[str], float], room: int
) -> Sequence[Exam]:
    """The latest known exams that fit in a prompt. The profile and the request always stay."""
    left = room - size(header(case)) - size(request(exam))
    if left < 0:
        raise OutageError(
            f"{case.where()}: its profile and the exam's name leave no room for a result within "
            "lab.context_tokens"
        )
    start = len(known)
    while start and (left := left - sum(map(size, entry(known[start - 1])))) >= 0:
        start -= 1
    return known[start:]
