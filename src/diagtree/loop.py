"""All that lives across the rounds of RL, with a method for each phase of a round."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

from pydantic import TypeAdapter

from diagtree.config import TrainStage, ValueConfig
from diagtree.inference.runtime import Runtime
from diagtree.rl.summary import summarise
from diagtree.rollout.worker import Inputs, Rollout, Validation, cases_for_round, roll_out, validate
from diagtree.trainer.checkpoints import Checkpoint, Checkpoints
from diagtree.trainer.crew import start_crew
from diagtree.utils import stopping
from diagtree.utils.files import write_csv, write_json, write_jsonl

FORMAT_VERSION = 1


@dataclass
class Progress:
    """By round. The rates and the cases of the next one follow from its number alone."""

    metrics: dict[int, dict[str, int | float]] = field(default_factory=dict)
    seconds: dict[int, dict[str, float]] = field(default_factory=dict)
    validations: dict[int, Validation] = field(default_factory=dict)
    best: int = 0
    algorithm: dict[str, Any] = field(default_factory=dict)


_PROGRESS = TypeAdapter(Progress)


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
    def __init__(self, runtime: Runtime, inputs: Inputs, folder: Path, config: TrainStage) -> None:
        self._runtime, self._inputs, self._folder, self._config = runtime, inputs, folder, config
        self.crew = start_crew(runtime, inputs, config)
        self._progress, self._critic_warmup = Progress(), 0
        if isinstance(config.algorithm, ValueConfig) and config.algorithm.has_critic:
            self._critic_warmup = config.algorithm.critic_warmup
        # Or each of search's many garbage collections would scan the cases and the libraries.
        gc.freeze()

    def roll_out(self, number: int) -> Round:
        """Grows a tree for each of the round's cases, gives credit, and saves a few."""
        config, crew, current = self._config, self.crew, Round(number)
        pool = self._inputs.train_cases
        cases = cases_for_round(pool, config.train.cases_per_round, number, config.seed)
        crew.explorer.forget()
        with current.timing("rollout"):
            with stopping.at_once():  # a search can be given up: it has changed nothing yet
                search = roll_out(crew.explorer, cases, number, crew.algorithm, config.consult)
                current.rollout = rollout = self._runtime.run(search)
            crew.algorithm.give_credit(rollout.trees)
        current.metrics |= asdict(summarise(rollout.trees))
        current.metrics |= {"cache_hit_rate": rollout.cache_hit_rate, "failed": rollout.failed}
        truths, sample = {c.id: c.truth for c in cases}, rollout.trees[: config.train.saved_trees]
        saved = ({"truth": truths[tree.case], **tree.record(number)} for tree in sample)
        write_jsonl(self._folder / "trees" / f"round-{number:04d}.jsonl", saved)
        return current

    def update(self, current: Round) -> None:
        """Trains the critic and, once that has warmed up, the actor."""
        train = self._config.train
        ramp = min(self._actor_rounds(current.number) / max(train.warmup_rounds, 1), 1)
        with current.timing("update"):
            summary = self.crew.update(current.rollout.trees, ramp * train.actor_learning_rate)
        current.metrics |= asdict(summary)

    def publish(self, current: Round) -> None:
        """Makes the next search use the new weights. With that, the round is done."""
        with current.timing("publish"):
            self.crew.publish(actor_changed=self._actor_rounds(current.number) > 0)
        self._progress.metrics[current.number] = current.metrics
        self._progress.seconds[current.number] = current.seconds

    def validation_is_due(self, current: Round) -> bool:
        scheduled = current.number % self._config.train.validate_every == 0
        return scheduled and self._actor_rounds(current.number) > 0

    def validate(self, current: Round) -> None:
        """Scores the policy on the validation cases, and saves it if none has earned more."""
        cases, validations = self._inputs.valid_cases, self._progress.validations
        self.crew.explorer.forget()
        with current.timing("validate"):
            validations[current.number] = validation = self._runtime.run(
                validate(self.crew.explorer, cases, self._config.consult)
            )
            if validation.valid_reward >= max(v.valid_reward for v in validations.values()):
                self._progress.best = current.number
                self._export(validation)
        current.metrics = current.metrics | asdict(validation)

    @property
    def done(self) -> int:
        return max(self._progress.metrics, default=0)

    @property
    def chosen_round(self) -> int:
        """The best on validation so far, which is the one that is saved."""
        return self._progress.best

    def history(self) -> dict[int, dict[str, Any]]:
        """All that was measured in each round."""
        progress = self._progress
        scores = {number: asdict(one) for number, one in progress.validations.items()}
        return {
            number: {**metrics, **scores.get(number, {}), "seconds": progress.seconds[number]}
            for number, metrics in progress.metrics.items()
        }

    def save(self, checkpoints: Checkpoints) -> None:
        """Unless the last round that was done has its checkpoint."""
        if self.done > checkpoints.saved_step:
            self._progress.algorithm = self.crew.algorithm.state()
            progress = _PROGRESS.dump_json(self._progress)
            checkpoints.save(self.done, self._config.train.rounds, progress, self.crew.state())

    def restore(self, checkpoint: Checkpoint) -> None:
        self._progress = _PROGRESS.validate_json(checkpoint.progress())
        checkpoint.restore_outputs(self._folder)
        self.crew.algorithm.restore(self._progress.algorithm)
        self.crew.restore(checkpoint.learners())
        self.crew.publish(actor_changed=True)

    def finish(self) -> dict[str, float | str]:
        """Writes the curves and the summary. Times stay out of them, so that they repeat.

        The last round is validated here, after its checkpoint. So a run that is extended later
        equals one that was that long from the start.
        """
        progress = self._progress
        if self.done not in progress.validations:
            self.validate(Round(self.done))
        rounds = [{"round": number, **metrics} for number, metrics in progress.metrics.items()]
        validations = [{"round": n, **asdict(one)} for n, one in progress.validations.items()]
        chosen = asdict(progress.validations[progress.best])
        summary: dict[str, float | str] = {
            "chosen_round": progress.best,
            **{f"chosen_{name}": value for name, value in chosen.items()},
            "total_tokens_generated": sum(row["tokens_generated"] for row in rounds),
            "total_actor_steps": sum(row["actor_steps"] for row in rounds),
            "largest_logprob_gap": max(row["logprob_gap"] for row in rounds),
            **self.crew.names,
        }
        write_csv(self._folder / "rounds.csv", rounds)
        write_csv(self._folder / "validation.csv", validations)
        write_json(self._folder / "metrics.json", summary)
        return summary

    def _actor_rounds(self, number: int) -> int:
        """How many rounds have trained the actor, this one included."""
        return max(number - self._critic_warmup, 0)

    def _export(self, validation: Validation) -> None:
        self.crew.export(self._folder)
        state: dict[str, Any] = {"round": self.chosen_round, **asdict(validation)}
        state["algorithm"] = self.crew.algorithm.state()
        write_json(self._folder / "checkpoint.json", {"version": FORMAT_VERSION, **state})
