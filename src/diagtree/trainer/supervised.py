"""Training on given text, for SFT and the world model: the loss is on the chains' replies."""

import random
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from math import cos, pi
from pathlib import Path
from statistics import fmean

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from transformers import PreTrainedModel

from diagtree.config import FitConfig, SftStage, WorldModelStage
from diagtree.models import lora
from diagtree.models.attention.choice import fastest_planner
from diagtree.models.loading import compute_dtype, device, load_language_model
from diagtree.rl.tree import Tree
from diagtree.trainer import ranks
from diagtree.trainer.checkpoints import Checkpoints
from diagtree.trainer.heads import Actor
from diagtree.trainer.optimizer import Learner, set_weights
from diagtree.trainer.packing import Pack, pack_batches
from diagtree.utils import stopping
from diagtree.utils.seeds import derive_seed
from diagtree.utils.terminal import progress_bar

MAX_REPORTS = 100
FitStage = SftStage | WorldModelStage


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


def load_for_fitting(folder: Path, stage: FitStage, *, new_tokens: bool = False) -> PreTrainedModel:
    """Under LoRA, a model that will be given `new_tokens` trains its embeddings too."""
    if not (rank := stage.trainer.lora_rank):
        return load_language_model(folder)
    base = load_language_model(folder, compute_dtype(stage.precision))
    model = lora.adapted(base, rank, stage.seed)
    if new_tokens:
        for table in (model.get_input_embeddings(), model.get_output_embeddings()):
            table.float().requires_grad_()
    return model


class Fitter:
    """Trains a model on chains. Among several ranks, each is given all and takes its share."""

    def __init__(self, model: PreTrainedModel, stage: FitStage, last_reply_weight: float) -> None:
        dtype, self._model = compute_dtype(stage.precision), model.to(device())
        self._planner, self._size = fastest_planner(model, dtype), stage.trainer.batch_tokens
        self._learner = learner = Learner(Actor(model, dtype=dtype), stage.trainer)
        self._last_reply_weight = last_reply_weight
        self.weights, self.state, self.restore = learner.weights, learner.state, learner.restore

    def step(self, chains: Sequence[Tree], rate: float) -> float:
        packs = pack_batches(
            chains, self._size, self._model.device, self._planner, share=ranks.own_share
        )
        weights = [
            pack.per_reply_token(lambda node: self._last_reply_weight if node.terminal else 1.0)
            for pack in packs
        ]
        total = sum(ranks.from_each(sum(float(part.sum()) for part in weights)))
        batches = [(pack, part / total) for pack, part in zip(packs, weights, strict=True)]
        return self._learner.step(batches, _loss, rate)


@contextmanager
def _fitter_for(model: PreTrainedModel, stage: FitStage, weight: float) -> Iterator[Fitter]:
    if stage.cluster.kind == "local":
        yield Fitter(model, stage, weight)
        return
    from diagtree.cluster.trainers import Trainers

    with closing(Trainers(stage.cluster, stage.threads)) as trainers:
        model.cpu()
        torch.cuda.empty_cache()  # a rank may be given this process's GPU
        fitter = trainers.each_make(Fitter, model, stage, weight)
        yield fitter
        set_weights(Actor(model), fitter.weights())


def fit(
    model: PreTrainedModel,
    chains: Sequence[Tree],
    config: FitConfig,
    stage: FitStage,
    *,
    label: str,
    last_reply_weight: float = 1.0,
    checkpoints: Checkpoints | None = None,
) -> Iterator[FitReport]:
    """Trains `model` in place, reporting at intervals and at the end.

    With checkpoints, a report waits until one has it, and those of an earlier attempt come first.
    """
    rng = random.Random(derive_seed(stage.seed, label))
    order = [chain for _ in range(config.epochs) for chain in rng.sample(chains, len(chains))]
    steps = [order[at : at + config.batch_size] for at in range(0, len(order), config.batch_size)]
    with _fitter_for(model, stage, last_reply_weight) as fitter:
        progress = _Progress()
        if checkpoints and checkpoints.start:
            progress = _Progress.model_validate_json(checkpoints.start.progress())
            fitter.restore(checkpoints.start.learners()["model"])
        yield from progress.reports
        given = len(progress.reports)
        with (
            progress_bar(label, len(steps), "step", done=progress.done) as bar,
            stopping.held_off(),
        ):
            for step in steps[progress.done :]:
                rate = learning_rate(config, progress.done, len(steps))
                progress.add(fitter.step(step, rate), rate, len(steps))
                bar.update()
                if checkpoints and checkpoints.is_due(progress.done, len(steps)):
                    record = progress.model_dump_json().encode()
                    checkpoints.save(progress.done, len(steps), record, {"model": fitter.state()})
                if not checkpoints or checkpoints.saved_step == progress.done:
                    for report in progress.reports[given:]:
                        bar.set_postfix(loss=report.loss, refresh=False)
                        yield report
                    given = len(progress.reports)
                    stopping.check()


def _loss(actor: nn.Module, batch: tuple[Pack, Tensor]) -> Tensor:
    pack, weights = batch
    logprobs: Tensor = actor(pack).logprobs
    return -(weights * logprobs).sum()
