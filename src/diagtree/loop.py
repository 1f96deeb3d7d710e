"""The training loop, and the record that it keeps. Everything that trains by RL calls `train`."""

import gc
import operator
import random
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from time import perf_counter
from typing import Any, Protocol

from pydantic import BaseModel

from diagtree.cluster.config import ClusterConfig
from diagtree.data.case import Case
from diagtree.env.lookalikes import Lookalikes
from diagtree.models.loading import prepare_torch
from diagtree.rl.algorithm import Algorithm
from diagtree.rl.belief_gain import credit_belief_gain
from diagtree.rl.health import WINDOW, Vitals, ailments
from diagtree.rl.lag import limit_lag
from diagtree.rl.summary import summarise
from diagtree.rl.tree import Tree
from diagtree.rollout.config import RolloutConfig
from diagtree.rollout.overlap import OverlappingSide
from diagtree.rollout.side import Backlog, Batch, Lookahead, RolloutSide, Worker
from diagtree.rollout.worker import Inputs, RolloutWorker, Validation
from diagtree.trainer.checkpoints import Checkpoints
from diagtree.trainer.config import PolicyConfig
from diagtree.trainer.networks import Weights
from diagtree.trainer.policy import EXPORTED, PolicyTrainer, UpdateSummary
from diagtree.utils import stopping
from diagtree.utils.concurrency import Runtime
from diagtree.utils.files import write_csv, write_json, write_jsonl
from diagtree.utils.seeds import derive_seed
from diagtree.utils.terminal import notify, progress_bar, warn

FORMAT_VERSION = 1
_LEAST_SHARE_OF_RATE = 0.001
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def train(run: "Run", rollout: RolloutSide, trainer: "TrainerSide") -> dict[str, float | str]:
    """Trains for the run's rounds that are left, and gives its summary."""
    run.resume(trainer)
    rollout.publish(trainer.weights())
    rollout.look_ahead(run.lookahead())
    if not run.done:  # the model that RL has to beat
        run.keep_if_best(rollout.validate(run.valid_cases), trainer)
    # A signal waits for the round to end, unless it is searching.
    with stopping.held_off(), run.saving_in_the_background():
        for number in run.rounds():
            with run.timing(number, "rollout"), run.giving_up_on_a_signal(trainer):
                batch = rollout.collect(run.cases_for(number), number, run.algorithm)
            run.give_credit(batch.trees)
            run.finish_saving(rollout.meanwhile)  # it reads the weights that the update changes
            with run.timing(number, "update"):
                rate = run.actor_rate(number)
                update = rollout.meanwhile(trainer.update, batch.trees, run.algorithm, rate)
            with run.timing(number, "publish"):
                rollout.publish(trainer.weights())
            run.record(number, batch, update)
            if run.validation_is_due():
                with run.timing(number, "validate"):
                    run.keep_if_best(rollout.validate(run.valid_cases), trainer)
            if run.checkpoint_is_due():
                run.start_saving(trainer)
    # After the last checkpoint, so that a run that is extended equals one that was that long.
    if run.done not in run.progress.validations:
        run.keep_if_best(rollout.validate(run.valid_cases), trainer)
    return run.finish(rollout.worker.names)


class TrainerSide(Protocol):
    """A `PolicyTrainer` in this process, or one on each rank of a cluster."""

    def update(self, trees: Sequence[Tree], algorithm: Algorithm, rate: float) -> UpdateSummary: ...

    def weights(self) -> Weights: ...

    def export(self, folder: Path) -> None: ...

    def save(self, folder: Path) -> None: ...

    def restore(self, folder: Path) -> None: ...


def start_sides(
    runtime: Runtime, inputs: Inputs, config: RolloutConfig, cluster: ClusterConfig
) -> tuple[RolloutSide, TrainerSide]:
    """In one process, search reads the very networks that are being trained, unless it overlaps
    with their training."""
    trainer: TrainerSide
    worker: Worker
    if cluster.kind == "local":
        prepare_torch(config.threads)
        trainer = local = PolicyTrainer(inputs.model, config)
        networks = local.networks.snapshot() if config.train.max_staleness else local.networks
        worker = RolloutWorker.start(runtime, inputs, networks, config)
    else:
        from diagtree.cluster.ranks import Ranks
        from diagtree.cluster.trainers import RayTrainer
        from diagtree.cluster.workers import WorkerPool

        held = runtime.enter_context(closing(Ranks(cluster, config.threads)))
        trainer = on_ray = RayTrainer(held, inputs.model, config)
        pool = WorkerPool(inputs, config, cluster, on_ray.publishing)
        worker = runtime.run(runtime.own(pool).start())
    runtime.enter_context(_collecting_seldom())
    if config.train.max_staleness:
        return runtime.own(OverlappingSide(worker, runtime, config.consult)), trainer
    return RolloutSide(worker, runtime, config.consult), trainer


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Search makes many objects and few cycles. At Python's usual pace, collections would scan the
    libraries, the cases and the growing trees again and again."""
    usual = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
        gc.unfreeze()


def cases_for_round(cases: Sequence[Case], count: int, number: int, seed: int) -> list[Case]:
    """Rounds, from 1, go through the cases in a new order on each pass."""
    count = min(count, len(cases))
    epoch, place = divmod(number - 1, len(cases) // count)
    order = _order(len(cases), seed, epoch)
    return [cases[at] for at in order[place * count : (place + 1) * count]]


@lru_cache(maxsize=1)
def _order(cases: int, seed: int, epoch: int) -> list[int]:
    return random.Random(derive_seed(seed, "order", epoch)).sample(range(cases), cases)


class Progress(BaseModel):
    """By round. The rates and the cases of the next one follow from its number alone."""

    metrics: dict[int, dict[str, int | float]] = {}
    seconds: dict[int, dict[str, float]] = {}
    validations: dict[int, Validation] = {}
    best: int = 0
    """The round whose model is kept."""
    algorithm: dict[str, Any] = {}
    backlog: Backlog = Backlog()
    vitals: list[Vitals] = []
    warnings: dict[str, str] = {}


@dataclass
class Run:
    """A run's schedule, its history, and the files that it writes."""

    config: PolicyConfig
    train_cases: Sequence[Case]
    valid_cases: Sequence[Case]
    folder: Path
    checkpoints: Checkpoints | None = None
    log: Callable[[Mapping[int, Mapping[str, Any]]], None] = lambda _: None
    """It is given a round only once a checkpoint has it, so never one that a kill would undo."""

    def __post_init__(self) -> None:
        config = self.config
        self._waiting = config.value.critic_warmup if config.value and config.has_critic else 0
        self.config = config.changed(
            train=config.train.cut_to(len(self.train_cases), self._waiting)
        )
        self.algorithm, self.progress = self.config.new_algorithm(), Progress()
        self._lag: dict[str, float] = {}
        self._saving: Future[None] | None = None
        self._truths = {case.id: case.truth for case in self.train_cases}

    @property
    def done(self) -> int:
        return max(self.progress.metrics, default=0)

    def rounds(self) -> Iterator[int]:
        last, metrics = self.config.train.rounds, self.progress.metrics
        with progress_bar("train", last, "round", done=self.done) as bar:
            for number in range(self.done + 1, last + 1):
                yield number
                shown = {name: metrics[number][name] for name in ("reward", "accuracy", "turns")}
                bar.set_postfix(shown, refresh=False)
                bar.update()

    def cases_for(self, number: int) -> list[Case]:
        train, seed = self.config.train, self.config.seed
        cases = cases_for_round(self.train_cases, train.cases_per_round, number, seed)
        rng = random.Random(derive_seed(seed, "redraw", number))
        return [self._alike.redrawn(c, rng) if rng.random() < train.redraw else c for c in cases]

    @cached_property
    def _alike(self) -> Lookalikes:
        return Lookalikes(self.train_cases)

    def lookahead(self) -> Lookahead:
        train = self.config.train
        return Lookahead(self.cases_for, train.max_staleness, train.rounds, self.progress.backlog)

    def give_credit(self, trees: Sequence[Tree]) -> None:
        self.algorithm.give_credit(trees)
        credit_belief_gain(trees, self.config.loss.belief_gain)
        if most := self.config.train.max_staleness:
            steps = (int(row["actor_steps"]) for row in self.progress.metrics.values())
            self._lag = asdict(limit_lag(trees, [*accumulate(steps)], most))

    def actor_rate(self, number: int) -> float:
        """0 while the critic warms up, then rising to its full value, and perhaps falling."""
        train = self.config.train
        ramp = max(number - self._waiting, 0) / max(train.warmup_rounds, 1)
        left = self.share_left(number) if train.decay_rounds else 1
        return min(ramp, 1) * max(left, _LEAST_SHARE_OF_RATE) * train.actor_learning_rate

    def share_left(self, number: int) -> float:
        return 1 - (number - 1) / (self.config.train.decay_rounds or 1)

    def validation_is_due(self) -> bool:
        return self.done % self.config.train.validate_every == 0 and self.actor_rate(self.done) > 0

    def checkpoint_is_due(self) -> bool:
        return bool(
            self.checkpoints and self.checkpoints.is_due(self.done, self.config.train.rounds)
        )

    @contextmanager
    def timing(self, number: int, phase: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self.progress.seconds.setdefault(number, {})[phase] = perf_counter() - start

    @contextmanager
    def giving_up_on_a_signal(self, trainer: TrainerSide) -> Iterator[None]:
        """For a search, which has changed nothing yet. The rounds before it are saved."""
        try:
            with stopping.at_once():
                yield
        except KeyboardInterrupt:
            self.start_saving(trainer)
            raise

    def record(self, number: int, batch: Batch, update: UpdateSummary) -> None:
        """With that, the round is done. A few of its trees are saved."""
        sampling = {"cache_hit_rate": batch.cache_hit_rate, "failed": batch.failed} | self._lag
        self.progress.backlog = batch.backlog
        self.progress.metrics[number] = asdict(summarise(batch.trees)) | sampling | asdict(update)
        self._watch_health(number, batch, update)
        sample = batch.trees[: self.config.train.saved_trees]
        saved = ({"truth": self._truths[tree.case], **tree.record(number)} for tree in sample)
        write_jsonl(self.folder / "trees" / f"round-{number:04d}.jsonl", saved)

    def _watch_health(self, number: int, batch: Batch, update: UpdateSummary) -> None:
        """Each warning is given once, and kept for the summary."""
        progress, replies = self.progress, batch.replies
        shares = (replies[state] / max(replies.total(), 1) for state in ("cut_short", "unread"))
        progress.vitals.append(
            Vitals(progress.metrics[number]["accuracy"], update.entropy, *shares)
        )
        if len(progress.vitals) >= min(WINDOW, self.config.train.rounds):
            for name, warning in ailments(progress.vitals):
                if name not in progress.warnings:
                    progress.warnings[name] = f"by round {number} of RL, {warning}"
                    warn([progress.warnings[name]])

    def keep_if_best(self, validation: Validation, trainer: TrainerSide) -> None:
        """Exports the model, if none has earned more on the validation cases. A model that only
        equals the one that RL started from does not replace it."""
        validations, reward = self.progress.validations, validation.valid_reward
        is_no_gain = self.done and 0 in validations and reward <= validations[0].valid_reward
        validations[self.done] = validation
        if reward >= max(one.valid_reward for one in validations.values()) and not is_no_gain:
            self.progress.best = self.done
            for name in EXPORTED.values():
                shutil.rmtree(self.folder / name, ignore_errors=True)
            trainer.export(self.folder)
            about = {"version": FORMAT_VERSION, "round": self.done, **asdict(validation)}
            write_json(
                self.folder / "checkpoint.json", about | {"algorithm": self.algorithm.state()}
            )

    def history(self) -> dict[int, dict[str, Any]]:
        """All that was measured in each round."""
        progress = self.progress
        scores = {number: asdict(one) for number, one in progress.validations.items()}
        return {
            number: {**metrics, **scores.get(number, {}), "seconds": progress.seconds[number]}
            for number, metrics in progress.metrics.items()
        }

    @contextmanager
    def saving_in_the_background(self) -> Iterator[None]:
        """A checkpoint is written while the next round searches, so it needs no copy in memory."""
        with ThreadPoolExecutor(1) as self._background:
            try:
                yield
            finally:
                self.finish_saving()

    def start_saving(self, trainer: TrainerSide) -> None:
        self.finish_saving()
        if self.checkpoints and self.done > self.checkpoints.saved_step:
            self.progress.algorithm = self.algorithm.state()
            progress, rounds = self.progress.model_dump_json().encode(), self.config.train.rounds
            save = self.checkpoints.save
            self._saving = self._background.submit(save, self.done, rounds, progress, trainer.save)
        else:
            self.log(self.history())

    def finish_saving(self, waiting_in: Callable[..., object] = operator.call) -> None:
        saving, self._saving = self._saving, None
        if saving:
            waiting_in(saving.result)
            self.log(self.history())

    def resume(self, trainer: TrainerSide) -> None:
        if start := self.checkpoints and self.checkpoints.start:
            self.progress = Progress.model_validate_json(start.progress())
            start.restore_outputs(self.folder)
            self.algorithm.restore(self.progress.algorithm)
            trainer.restore(start.folder)

    def finish(self, names: Mapping[str, str]) -> dict[str, float | str]:
        """Writes the curves and the summary. Times stay out of them, so that they repeat."""
        progress = self.progress
        rounds = [{"round": number, **metrics} for number, metrics in progress.metrics.items()]
        validations = [{"round": n, **asdict(one)} for n, one in progress.validations.items()]
        chosen = asdict(progress.validations[progress.best])
        summary: dict[str, float | str] = {
            "chosen_round": progress.best,
            **{f"chosen_{name}": value for name, value in chosen.items()},
            "total_tokens_generated": sum(row["tokens_generated"] for row in rounds),
            "total_actor_steps": sum(row["actor_steps"] for row in rounds),
            "largest_logprob_gap": max(row["logprob_gap"] for row in rounds),
            **names,
            **{f"warning_{name}": warning for name, warning in progress.warnings.items()},
        }
        if not progress.best:
            notify(
                "train: RL brought nothing: no round earned more on the validation cases than the "
                "SFT model, so that is the model that is exported"
            )
        write_csv(self.folder / "rounds.csv", rounds)
        write_csv(self.folder / "validation.csv", validations)
        write_json(self.folder / "metrics.json", summary)
        self.log({0: summary, **self.history()})
        return summary
