"""All that a doctor meets: the rules, the patient, the lab and the judge."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from diagtree.config import ConsultingStage, JudgeConfig, LlmJudgeConfig, TrainStage
from diagtree.data.case import Case, Draft
from diagtree.data.names import load_names
from diagtree.env.consultation import Consultation, Patient
from diagtree.env.judges import Judge, LexicalJudge
from diagtree.env.labs import PriceList, Simulator, Workup
from diagtree.env.llm_judge import LlmJudge
from diagtree.env.patients import make_patient
from diagtree.env.reward import Reward, WeightedReward
from diagtree.utils.seeds import derive_seed
from diagtree.utils.settings import Custom, build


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
