"""All that lives across the rounds of RL, with a method for each phase of a round."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter

from diagtree.cases.case import Case
from diagtree.config import TrainStage, ValueConfig
from diagtree.consult.environment import Environment, begin
from diagtree.engines.runtime import Runtime
from diagtree.files import note_absence, write_csv, write_json, write_jsonl
from diagtree.models.loading import load_tokenizer, save_model
from diagtree.rl.summary import summarise
from diagtree.training.appraisal import Appraiser
from diagtree.training.rollout import Rollout, Validation, cases_for_round, roll_out, validate
from diagtree.training.update import Updater

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Inputs:
    model: Path
    world_model: Path
    train_cases: Sequence[Case]
    valid_cases: Sequence[Case]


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
        cases = [*inputs.train_cases, *inputs.valid_cases]
        simulator = runtime.start_simulator(config.lab, inputs.world_model)
        self.world = runtime.own(Environment.open(config, simulator).priced_by(cases))
        rank = config.trainer.lora_rank
        self.doctor = runtime.start_doctor(inputs.model, config, config.train.temperature, rank)
        for case in cases:
            self.doctor.check_fit(begin(case, config))
        self._tokenizer = load_tokenizer(inputs.model)
        self._updater = Updater(inputs.model, config)
        if rank:  # from here on, the embedded engine shares the one base model too
            runtime.run(self.doctor.sampler.load_weights(self._updater.actor.model))
        self._algorithm = self._updater.algorithm
        self._appraiser: Appraiser | None = None
        self._critic_warmup = 0
        if isinstance(config.algorithm, ValueConfig):
            self._appraiser = Appraiser(self._updater, config)
            self._critic_warmup = config.algorithm.critic_warmup if self._updater.critic else 0
        self._best = 0
        self._history: dict[int, dict[str, float]] = {}
        self._validations: dict[int, Validation] = {}
        # Or each of search's many garbage collections would scan the cases and the libraries.
        gc.freeze()

    def roll_out(self, number: int) -> Round:
        """Grows a tree for each of the round's cases, gives credit, and saves a few."""
        config, current = self._config, Round(number)
        pool = self._inputs.train_cases
        cases = cases_for_round(pool, config.train.cases_per_round, number, config.seed)
        with current.timing("rollout"):
            current.rollout = rollout = self._runtime.run(
                roll_out(
                    cases, number, self.doctor, self.world, self._appraiser, self._algorithm, config
                )
            )
            self._algorithm.give_credit(rollout.trees)
        self._history[number] = current.metrics
        current.metrics |= asdict(summarise(rollout.trees))
        current.metrics |= {"cache_hit_rate": rollout.cache_hit_rate, "failed": rollout.failed}
        saved = (tree.record(number) for tree in rollout.trees[: config.train.saved_trees])
        write_jsonl(self._folder / "trees" / f"round-{number:04d}.jsonl", saved)
        return current

    def update(self, current: Round) -> None:
        """Trains the critic and, once that has warmed up, the actor."""
        train = self._config.train
        ramp = min(self._actor_rounds(current) / max(train.warmup_rounds, 1), 1)
        with current.timing("update"):
            summary = self._updater.update(current.rollout.trees, ramp * train.actor_learning_rate)
        current.metrics |= asdict(summary)

    def publish(self, current: Round) -> None:
        """Makes the next search use the new weights."""
        with current.timing("publish"):
            if self._appraiser:
                self._appraiser.forget()
            if self._actor_rounds(current):
                self._runtime.run(self.doctor.sampler.load_weights(self._updater.actor.model))

    def validation_is_due(self, current: Round) -> bool:
        train = self._config.train
        scheduled = current.number % train.validate_every == 0 or current.number == train.rounds
        return scheduled and self._actor_rounds(current) > 0

    def validate(self, current: Round) -> None:
        """Scores the policy on the validation cases, and saves it if none has earned more."""
        with current.timing("validate"):
            self._validations[current.number] = validation = self._runtime.run(
                validate(self._inputs.valid_cases, self.doctor, self.world, self._config)
            )
            if validation.valid_reward >= max(v.valid_reward for v in self._validations.values()):
                self._best = current.number
                self._save(validation)
        current.metrics = current.metrics | asdict(validation)

    @property
    def chosen_round(self) -> int:
        """The best on validation so far, which is the one that is saved."""
        return self._best

    def finish(self) -> dict[str, float | str]:
        """Writes the curves and the summary. Times stay out of them, so that they repeat."""
        rounds = [{"round": number, **metrics} for number, metrics in self._history.items()]
        validations = [{"round": n, **asdict(scores)} for n, scores in self._validations.items()]
        chosen = asdict(self._validations[self._best])
        summary = {
            "chosen_round": self._best,
            **{f"chosen_{name}": value for name, value in chosen.items()},
            "total_tokens_generated": sum(row["tokens_generated"] for row in rounds),
            "total_actor_steps": sum(row["actor_steps"] for row in rounds),
            "largest_logprob_gap": max(row["logprob_gap"] for row in rounds),
            "judge": self.world.judge.name,
            "lab": self.world.lab_name,
        }
        write_csv(self._folder / "rounds.csv", rounds)
        write_csv(self._folder / "validation.csv", validations)
        write_json(self._folder / "metrics.json", summary)
        return summary

    def _actor_rounds(self, current: Round) -> int:
        """How many rounds have trained the actor, this one included."""
        return max(current.number - self._critic_warmup, 0)

    def _save(self, validation: Validation) -> None:
        save_model(self._updater.actor.model, self._tokenizer, self._folder / "model")
        if self._updater.critic:
            save_model(self._updater.critic.model, self._tokenizer, self._folder / "critic")
        else:
            note_absence(self._folder / "critic", "This algorithm has no critic.")
        state = {"round": self._best, **asdict(validation), **self._algorithm.state()}
        write_json(self._folder / "checkpoint.json", {"version": FORMAT_VERSION, **state})
