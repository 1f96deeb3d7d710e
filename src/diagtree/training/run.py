"""All that lives across the rounds of RL, with a method for each phase of a round."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from time import perf_counter

from diagtree.cases.case import Case
from diagtree.config import TrainStage
from diagtree.engines.critic import CriticScorer
from diagtree.engines.runtime import Runtime
from diagtree.evaluation.protocols import consult_on
from diagtree.files import write_csv, write_json, write_jsonl
from diagtree.models.loading import save_model
from diagtree.rl.atpo import AtpoBranching
from diagtree.rl.credit import assign_credit
from diagtree.rl.summary import summarise
from diagtree.training.rollout import Rollout, cases_for_round, roll_out
from diagtree.training.update import Updater

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    round: int
    valid_accuracy: float


class Round:
    """What one round has produced so far."""

    rollout: Rollout

    def __init__(self, number: int) -> None:
        self.number = number
        self.metrics: dict[str, float] = {}
        self.seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self.seconds[phase] = perf_counter() - start

    def headline(self) -> dict[str, float]:
        return {name: self.metrics[name] for name in ("reward", "accuracy", "turns")}


class TrainingRun:
    def __init__(
        self,
        runtime: Runtime,
        model: Path,
        train_cases: Sequence[Case],
        valid_cases: Sequence[Case],
        folder: Path,
        config: TrainStage,
    ) -> None:
        self._train_cases, self._valid_cases = train_cases, valid_cases
        runtime.doctor.check_fit([*train_cases, *valid_cases])
        self._runtime, self._folder, self._config = runtime, folder, config
        self._branching = AtpoBranching(config.algorithm, config.train.leaf_budget)
        self._updater = Updater(model, config)
        self._scorer = CriticScorer(
            self._updater.critic.model,
            config.algorithm.value_tokens,
            config.engine.cache_gb,
            in_thread=config.engine.kind == "vllm",
        )
        self._best: Checkpoint | None = None
        self._history: dict[int, dict[str, float]] = {}
        # Or each of search's many garbage collections would scan the cases and the libraries.
        gc.freeze()

    def roll_out(self, number: int) -> Round:
        """Grows a tree for each of the round's cases, gives credit, and saves a few."""
        config, current = self._config, Round(number)
        cases = cases_for_round(
            self._train_cases, config.train.cases_per_round, number, config.seed
        )
        with current.timing("rollout"):
            current.rollout = rollout = self._runtime.run(
                roll_out(cases, number, self._runtime.doctor, self._scorer, self._branching, config)
            )
            for tree in rollout.trees:
                assign_credit(tree, config.algorithm.gamma)
            self._branching.end_round(rollout.trees)
        self._history[number] = current.metrics
        current.metrics |= asdict(summarise(rollout.trees))
        current.metrics |= {"cache_hit_rate": rollout.cache_hit_rate, "failed": rollout.failed}
        saved = (tree.record(number) for tree in rollout.trees[: config.train.saved_trees])
        write_jsonl(self._folder / "trees" / f"round-{number:04d}.jsonl", saved)
        return current

    def update(self, current: Round) -> None:
        """Trains the critic and, once that has warmed up, the actor."""
        with current.timing("update"):
            summary = self._updater.update(
                current.rollout.trees, train_actor=self._is_warm(current)
            )
        current.metrics |= asdict(summary)

    def publish(self, current: Round) -> None:
        """Makes the next search use the new weights."""
        with current.timing("publish"):
            self._scorer.forget()
            if self._is_warm(current):
                sampler = self._runtime.doctor.sampler
                self._runtime.run(sampler.load_weights(self._updater.actor.model))

    def validation_is_due(self, current: Round) -> bool:
        train = self._config.train
        scheduled = current.number % train.validate_every == 0 or current.number == train.rounds
        return scheduled and self._is_warm(current)

    def validate(self, current: Round) -> None:
        """Scores the policy on the validation cases, and saves it if none has done better."""
        with current.timing("validate"):
            finished = self._runtime.run(
                consult_on(self._valid_cases, self._runtime.doctor, 0.0, "validation")
            )
            accuracy = fmean(consultation.correct for consultation in finished)
            if self._best is None or accuracy >= self._best.valid_accuracy:
                self._best = Checkpoint(current.number, accuracy)
                self._save(self._best)
        current.metrics["valid_accuracy"] = accuracy

    def finish(self) -> dict[str, float]:
        """Writes the curves and the summary. Times stay out of them, so that they repeat."""
        assert self._best is not None
        rounds = [{"round": number, **metrics} for number, metrics in self._history.items()]
        validation = [
            {"round": row["round"], "valid_accuracy": row.pop("valid_accuracy")}
            for row in rounds
            if "valid_accuracy" in row
        ]
        summary = {
            "chosen_round": self._best.round,
            "chosen_valid_accuracy": self._best.valid_accuracy,
            "total_tokens_generated": sum(row["tokens_generated"] for row in rounds),
            "total_actor_steps": sum(row["actor_steps"] for row in rounds),
            "largest_logprob_gap": max(row["logprob_gap"] for row in rounds),
        }
        write_csv(self._folder / "rounds.csv", rounds)
        write_csv(self._folder / "validation.csv", validation)
        write_json(self._folder / "metrics.json", summary)
        return summary

    def _is_warm(self, current: Round) -> bool:
        return current.number > self._config.algorithm.critic_warmup

    def _save(self, checkpoint: Checkpoint) -> None:
        save_model(self._updater.actor.model, self._runtime.tokenizer, self._folder / "model")
        save_model(self._updater.critic.model, self._runtime.tokenizer, self._folder / "critic")
        state = {**asdict(checkpoint), "q_variance": asdict(self._branching.scale)}
        write_json(self._folder / "checkpoint.json", {"version": FORMAT_VERSION, **state})
