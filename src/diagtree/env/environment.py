"""All that a doctor meets: the rules, the patient, the lab and the judge."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from diagtree.data.case import Case, Draft
from diagtree.data.names import load_names
from diagtree.env.actions import Order, Responders, actions_for
from diagtree.env.config import EnvConfig, JudgeConfig, PatientConfig
from diagtree.env.consultation import PLAN_MARKER, Consultation
from diagtree.env.judges import Judge, LexicalJudge
from diagtree.env.lab import Lab, PriceList, Request, Simulator
from diagtree.env.llm_judge import LlmJudge
from diagtree.env.patients import Chart, ExactPatient, FactsPatient, LlmPatient, Patient
from diagtree.env.semantic.judge import SemanticJudge
from diagtree.env.semantic.patient import SemanticPatient
from diagtree.utils.seeds import derive_seed
from diagtree.utils.settings import Custom, build

_PLAN_INSTRUCTIONS = (
    f'You are a doctor. Read the case, and reply "{PLAN_MARKER}" and the one plan of treatment '
    "that is best for this patient, in a few sentences."
)


def make_judge(config: JudgeConfig) -> Judge:
    names = load_names(config.synonyms)
    if config.kind == "semantic":
        return SemanticJudge(config, names)
    return LlmJudge(config, names) if config.kind == "llm" else LexicalJudge(names)


def make_patient(config: PatientConfig | Custom) -> Patient:
    if isinstance(config, Custom):
        custom: Patient = build("patient", config, Patient)
        return custom
    if config.kind == "semantic":
        return SemanticPatient(config)
    if config.kind == "llm":
        return LlmPatient(config)
    return ExactPatient() if config.kind == "exact" else FactsPatient()


def name_of_patient(config: PatientConfig | Custom) -> str:
    if isinstance(config, Custom):
        return config.target
    return f"llm:{config.model}" if config.kind == "llm" else config.kind


def begin(case: Case, config: EnvConfig) -> Consultation:
    if case.asks_for == "plan":  # it is written in one reply, with all in view
        whole = Consultation(case, _PLAN_INSTRUCTIONS, 1, "both")
        return replace(whole, actions="ask", shown=whole.hidden())
    actions, consult = actions_for(case, config.actions), config.consult
    start = Consultation(case, consult.instructions_for(actions), config.max_turns, actions)
    start = replace(start, ranked=consult.answer == "differential")
    budget = config.exams.budget if case.budget is None else case.budget
    return replace(start, budget=budget) if start.allows(Order) else start


@dataclass(frozen=True)
class Visit:
    """Those who respond about one case, on every branch of its tree."""

    patient: Patient
    lab: Lab

    @contextmanager
    def turn(self, state: Consultation, seed: int) -> Iterator[Responders]:
        """Enter it before sampling the reply."""
        chart = Chart(state.case.opening, state.case.facts)
        with self.lab.in_turn() as earlier:
            request = Request(earlier, state.allowance, tuple(state.treatments))
            yield Responders(
                lambda question: self.patient.respond(chart, question, seed),
                partial(self.lab.order, request),
                partial(self.lab.treat, request),
            )


@dataclass(frozen=True)
class Environment:
    config: EnvConfig
    patient: Patient
    judge: Judge
    simulator: Simulator | None
    prices: PriceList

    @classmethod
    def open(cls, config: EnvConfig, simulator: Simulator | None = None) -> Self:
        """Without a simulator, the lab has only the record."""
        judge = make_judge(config.judge)
        prices = PriceList([], config.exams.default_price, judge.names)
        return cls(config, make_patient(config.patient), judge, simulator, prices)

    @property
    def names(self) -> dict[str, str]:
        """Of the patient, the judge and the lab, for the results that they had a part in."""
        lab = "record"
        if simulator := self.simulator:
            lab = f"record, then {simulator.name}" if simulator.use_record else simulator.name
        return {
            "patient": name_of_patient(self.config.patient),
            "judge": self.judge.name,
            "lab": lab,
        }

    def priced_by(self, cases: Iterable[Draft]) -> Self:
        prices = PriceList(cases, self.config.exams.default_price, self.judge.names)
        return replace(self, prices=prices)

    def visit(self, case: Case, seed: int) -> Visit:
        lab = Lab(case, self.simulator, self.judge, self.prices, derive_seed(seed, "lab"))
        return Visit(self.patient, lab)

    async def aclose(self) -> None:
        await self.patient.aclose()
        await self.judge.aclose()
        if self.simulator:
            await self.simulator.aclose()
