"""All that a doctor meets: the rules, the patient, the lab and the judge."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from diagtree.cases.case import Case, Draft
from diagtree.cases.names import load_names
from diagtree.config import ConsultingStage, Custom, JudgeConfig, LlmJudgeConfig, TrainStage
from diagtree.consult.consultation import Consultation, Patient
from diagtree.consult.grading import Reward, WeightedReward
from diagtree.consult.judges import Judge, LexicalJudge
from diagtree.consult.labs import PriceList, Simulator, Workup
from diagtree.consult.llm_judge import LlmJudge
from diagtree.consult.patients import make_patient
from diagtree.seeds import derive_seed
from diagtree.targets import build


def make_judge(config: JudgeConfig) -> Judge:
    names = load_names(config.synonyms)
    return LlmJudge(config, names) if isinstance(config, LlmJudgeConfig) else LexicalJudge(names)


def begin(case: Case, config: ConsultingStage) -> Consultation:
    """With `actions=both`, a case without exams is for asking, and one without facts for orders."""
    actions = config.actions
    if actions == "both":
        actions = "ask" if not case.has_exams else "both" if case.facts else "order"
    budget = config.exams.budget if case.budget is None else case.budget
    instructions = getattr(config.consult.instructions, actions)
    return Consultation(
        case, instructions, config.max_turns, actions, None if actions == "ask" else budget
    )


@dataclass(frozen=True)
class Environment:
    config: ConsultingStage
    patient: Patient
    judge: Judge
    simulator: Simulator | None
    prices: PriceList

    @classmethod
    def open(cls, config: ConsultingStage, simulator: Simulator | None = None) -> Self:
        """Without a simulator, the lab has only the record."""
        judge = make_judge(config.judge)
        prices = PriceList([], config.exams.default_price, judge.names)
        return cls(config, make_patient(config.patient), judge, simulator, prices)

    @property
    def lab_name(self) -> str:
        if self.simulator is None:
            return "record"
        return f"{'record, then ' if self.simulator.use_record else ''}{self.simulator.name}"

    @cached_property
    def reward(self) -> Reward:
        assert isinstance(self.config, TrainStage)
        if isinstance(self.config.reward, Custom):
            custom: Reward = build("reward", self.config.reward, Reward)
            return custom
        return WeightedReward(self.config.reward, self.judge)

    def priced_by(self, cases: Iterable[Draft]) -> Self:
        prices = PriceList(cases, self.config.exams.default_price, self.judge.names)
        return replace(self, prices=prices)

    def workup(self, case: Case, seed: int) -> Workup:
        return Workup(case, self.simulator, self.judge, self.prices, derive_seed(seed, "lab"))

    async def aclose(self) -> None:
        """The simulator is closed by whoever started it."""
        await self.patient.aclose()
        await self.judge.aclose()
