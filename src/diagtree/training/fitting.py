"""Training on given text, for SFT and the world model: the loss is on the chains' replies."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import cos, pi
from pathlib import Path
from statistics import fmean

from torch import Tensor, nn
from transformers import PreTrainedModel

from diagtree.config import FitConfig, SftStage, WorldModelStage
from diagtree.models import lora
from diagtree.models.attention.choice import fastest_planner
from diagtree.models.loading import compute_dtype, load_language_model
from diagtree.progress import progress_bar
from diagtree.rl.tree import Tree
from diagtree.seeds import derive_seed
from diagtree.training.heads import Actor
from diagtree.training.learner import Learner
from diagtree.training.packing import Pack, pack_batches

MAX_REPORTS = 100


@dataclass(frozen=True)
class FitReport:
    step: int
    loss: float
    """The mean since the last report."""
    learning_rate: float


def learning_rate(config: FitConfig, done: int, steps: int) -> float:
    decay = 1 - done / steps if config.decay == "linear" else (1 + cos(pi * done / steps)) / 2
    return config.learning_rate * min((done + 1) / max(config.warmup * steps, 1), decay)


def load_for_fitting(
    folder: Path, stage: SftStage | WorldModelStage, *, new_tokens: bool = False
) -> PreTrainedModel:
    """Under LoRA, a model that will be given `new_tokens` trains its embeddings too."""
    if not (rank := stage.trainer.lora_rank):
        return load_language_model(folder)
    base = load_language_model(folder, compute_dtype(stage.precision))
    model = lora.adapted(base, rank, stage.seed)
    if new_tokens:
        for table in (model.get_input_embeddings(), model.get_output_embeddings()):
            table.float().requires_grad_()
    return model


def fit(
    model: PreTrainedModel,
    chains: Sequence[Tree],
    config: FitConfig,
    stage: SftStage | WorldModelStage,
    *,
    label: str,
    last_reply_weight: float = 1.0,
) -> Iterator[FitReport]:
    """Trains `model` in place, reporting at intervals and at the end."""
    rng = random.Random(derive_seed(stage.seed, label))
    order = [chain for _ in range(config.epochs) for chain in rng.sample(chains, len(chains))]
    steps = [order[at : at + config.batch_size] for at in range(0, len(order), config.batch_size)]
    dtype = compute_dtype(stage.precision)
    planner = fastest_planner(model, dtype)
    learner = Learner(Actor(model, dtype=dtype), stage.trainer)
    losses = []
    with progress_bar(label, len(steps), "step") as bar:
        for done, step in enumerate(steps):
            packs = pack_batches(step, stage.trainer.batch_tokens, model.device, planner)
            weights = [
                pack.per_reply_token(lambda node: last_reply_weight if node.terminal else 1.0)
                for pack in packs
            ]
            total = sum(float(part.sum()) for part in weights)
            batches = [(pack, part / total) for pack, part in zip(packs, weights, strict=True)]
            rate = learning_rate(config, done, len(steps))
            losses.append(learner.step(batches, _loss, rate))
            bar.update()
            if len(losses) * MAX_REPORTS >= len(steps) or done + 1 == len(steps):
                bar.set_postfix(loss=fmean(losses), refresh=False)
                yield FitReport(done + 1, fmean(losses), rate)
                losses.clear()


def _loss(actor: nn.Module, batch: tuple[Pack, Tensor]) -> Tensor:
    pack, weights = batch
    logprobs: Tensor = actor(pack).logprobs
    return -(weights * logprobs).sum()
