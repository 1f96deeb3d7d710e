"""Training on given text, for SFT and the world model: the loss is on the chains' replies."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import cos, pi
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel
from transformers import PreTrainedModel

from diagtree.models import lora
from diagtree.models.attention.choice import fastest_planner
from diagtree.models.loading import compute_dtype, device, load_language_model
from diagtree.rl.tree import Node, Tree
from diagtree.trainer import ranks
from diagtree.trainer.checkpoints import Checkpoints
from diagtree.trainer.config import FitConfig, TrainerSetup
from diagtree.trainer.networks import Actor
from diagtree.trainer.optimizer import Optimizer
from diagtree.trainer.packing import pack_batches
from diagtree.utils import stopping
from diagtree.utils.seeds import derive_seed
from diagtree.utils.terminal import progress_bar

MAX_REPORTS = 100


@dataclass(frozen=True)
class FitReport:
    step: int
    loss: float
    """The mean since the last report."""
    learning_rate: float


class _Progress(BaseModel):
    done: int = 0
    reports: list[FitReport] = []
    losses: list[float] = []
    """Since the last report."""

    def add(self, loss: float, rate: float, steps: int) -> None:
        self.done += 1
        self.losses.append(loss)
        if len(self.losses) * MAX_REPORTS >= steps or self.done == steps:
            self.reports.append(FitReport(self.done, fmean(self.losses), rate))
            self.losses.clear()


def learning_rate(config: FitConfig, done: int, steps: int) -> float:
    decay = 1 - done / steps if config.decay == "linear" else (1 + cos(pi * done / steps)) / 2
    return config.learning_rate * min((done + 1) / max(config.warmup * steps, 1), decay)


def load_for_fitting(
    folder: Path, setup: TrainerSetup, *, new_tokens: bool = False
) -> PreTrainedModel:
    """Under LoRA, a model that will be given `new_tokens` trains its embeddings too."""
    if not (rank := setup.trainer.lora_rank):
        return load_language_model(folder)
    base = load_language_model(folder, compute_dtype(setup.precision))
    model = lora.adapted(base, rank, setup.seed)
    if new_tokens:
        for table in (model.get_input_embeddings(), model.get_output_embeddings()):
            table.float().requires_grad_()
    return model


class SupervisedTrainer:
    """Trains a model on chains. Among several ranks, each is given all and takes its share."""

    def __init__(
        self, model: PreTrainedModel, setup: TrainerSetup, last_reply_weight: float
    ) -> None:
        dtype, self._model = compute_dtype(setup.precision), model.to(device())
        self._planner, self._size = fastest_planner(model, dtype), setup.trainer.batch_tokens
        self._optimizer = Optimizer(Actor(model, dtype=dtype), setup.trainer)
        self._last_reply_weight = last_reply_weight

    def save(self, folder: Path) -> None:
        self._optimizer.save(folder, "model")

    def restore(self, folder: Path) -> None:
        self._optimizer.restore(folder, "model")

    def step(self, chains: Sequence[Tree], rate: float) -> float:
        packs = pack_batches(
            chains, self._size, self._model.device, self._planner, share=ranks.own_share
        )
        weights = [pack.joined(self._weights_of) for pack in packs]
        total = sum(ranks.from_each(sum(float(part.sum()) for part in weights)))
        with (optimizer := self._optimizer).step(rate, len(packs)):
            for pack, part in zip(packs, weights, strict=True):
                optimizer.backward(-(part / total * optimizer.engine(pack).logprobs).sum())
        return optimizer.loss

    def _weights_of(self, node: Node) -> list[float]:
        weight = self._last_reply_weight if node.terminal else 1.0
        return [weight] * (len(node.reply_tokens) - node.afterword) + [1.0] * node.afterword


def fit(
    trainer: SupervisedTrainer,
    chains: Sequence[Tree],
    config: FitConfig,
    seed: int,
    label: str,
    checkpoints: Checkpoints | None = None,
    log: Callable[[Sequence[FitReport]], None] = lambda _: None,
) -> list[FitReport]:
    """Gives reports at intervals. `log` is given those that a checkpoint has, as each is saved."""
    rng = random.Random(derive_seed(seed, label))
    order = [chain for _ in range(config.epochs) for chain in rng.sample(chains, len(chains))]
    steps = [order[at : at + config.batch_size] for at in range(0, len(order), config.batch_size)]
    progress = _Progress()
    if checkpoints and checkpoints.start:
        progress = _Progress.model_validate_json(checkpoints.start.progress())
        trainer.restore(checkpoints.start.folder)
        log(progress.reports)
    with progress_bar(label, len(steps), "step", done=progress.done) as bar, stopping.held_off():
        for step in steps[progress.done :]:
            rate = learning_rate(config, progress.done, len(steps))
            progress.add(loss := trainer.step(step, rate), rate, len(steps))
            bar.set_postfix(loss=loss, refresh=False)
            bar.update()
            if checkpoints and checkpoints.is_due(progress.done, len(steps)):
                record = progress.model_dump_json().encode()
                checkpoints.save(progress.done, len(steps), record, trainer.save)
                log(progress.reports)
                stopping.check()
    return progress.reports
