"""Two models on the same validation cases, by a paired test."""

from dataclasses import dataclass
from pathlib import Path

from scipy.stats import binom

from diagtree.config import Config, EvaluateStage
from diagtree.data.splits import CaseSet, load_cases
from diagtree.eval.results import Evaluation
from diagtree.inference.runtime import Runtime
from diagtree.ops.comparison.trial import Score
from diagtree.ops.layout import CASES, WORLD_MODEL


@dataclass(frozen=True)
class Duel:
    cases: int
    won: int
    """Cases that only the challenger got right."""
    lost: int

    @property
    def p_value(self) -> float:
        """McNemar's exact test, one-sided."""
        return float(binom.sf(self.won - 1, self.won + self.lost, 0.5))

    def __str__(self) -> str:
        counts = f"it won {self.won} and lost {self.lost} of {self.cases} validation cases"
        return f"{counts} (p = {self.p_value:.2g})"


def duel(challenger: Path, holder: Path, config: Config, scratch: Path) -> Duel:
    """On all the cases but any that an outage cost either."""
    everything = config.evaluate.model_copy(update={"max_cases": None})
    stage = config.part(EvaluateStage).model_copy(update={"evaluate": everything})
    valid = CaseSet("valid", "valid", [*load_cases(CASES / "valid.jsonl")])
    evaluation = Evaluation([valid], stage, scratch, WORLD_MODEL / "model")

    def correct(model: Path, place: int) -> dict[str, bool]:
        with Runtime(stage) as runtime:
            doctor = runtime.start_doctor(model, stage, 0.0, to_evaluate=True)
            return Score.of(evaluation.in_training(runtime, doctor)(place)).correct

    ours, theirs = correct(challenger, 0), correct(holder, 1)
    evaluation.close()
    pairs = [(ours[case], theirs[case]) for case in ours.keys() & theirs.keys()]
    return Duel(len(pairs), pairs.count((True, False)), pairs.count((False, True)))
