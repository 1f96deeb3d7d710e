"""A person at the terminal, as the patient and as the lab."""

import re
import signal
from collections import Counter, defaultdict
from collections.abc import Sequence

import typer

from diagtree.data.case import Case, Exam
from diagtree.env.lab import UNAVAILABLE, Simulator
from diagtree.env.patients import Chart, FactsPatient, Patient, question_for
from diagtree.utils.terminal import printable
from diagtree.utils.text import fold

UNKNOWN = "?"
"""The answer to a complaint of the person's own."""
_SUGGESTIONS = 4
_DENIAL = re.compile(r"\b(?:do not|does not|has no|denies)\b")


def ask(label: str, default: str) -> str:
    # An event loop's own handler would leave Ctrl-C waiting for the end of the line.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        typed: str = typer.prompt(f"{label} [{printable(default)}]", default, show_default=False)
    finally:
        signal.signal(signal.SIGINT, before)
    return typed.strip() or default


class Person(Patient, Simulator):
    """Offers what other patients said, since a model from scratch knows no other wording."""

    name, use_record = "you", True

    def __init__(self, cases: Sequence[Case]) -> None:
        self._said: dict[str, Counter[str]] = defaultdict(Counter)
        for case in cases:
            for fact in case.facts:
                self._said[fold(question_for(fact))][fact] += 1
            for exam in case.exams:
                self._said[fold(exam.name)][exam.result] += 1

    async def respond(self, chart: Chart, question: str, seed: int) -> str:
        return self._choose("You", question, await FactsPatient().respond(chart, question, seed))

    async def simulate(self, case: Case, known: Sequence[Exam], exam: str, seed: int) -> str:
        return self._choose("The result", exam, UNAVAILABLE)

    def _choose(self, label: str, topic: str, default: str) -> str:
        usual = sorted(text for text, _ in self._said[fold(topic)].most_common(_SUGGESTIONS))
        offered = {f"#{number}": text for number, text in enumerate(usual, start=1)}
        for key, text in offered.items():
            typer.echo(f"  {key} {printable(text)}")
        typed = ask(label, default)
        meant = [text for text in usual if fold(typed) == ("no" if _DENIAL.search(text) else "yes")]
        return meant[0] if len(meant) == 1 else offered.get(typed, typed)
