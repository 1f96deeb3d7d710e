"""The trainers on Ray: what each rank holds, and what stands in for them all in the driver."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import ray
import torch
from torch import nn
from transformers import PreTrainedModel

from diagtree.cluster.config import RayCluster
from diagtree.cluster.ranks import Ranks
from diagtree.models.pieces import Piece, fill, on_host, piece_size, sliced
from diagtree.trainer.config import PolicyConfig, TrainerSetup
from diagtree.trainer.networks import Actor, Weights, trained_parameters
from diagtree.trainer.policy import PolicyTrainer
from diagtree.trainer.supervised import SupervisedTrainer


class _RankTrainer(PolicyTrainer):
    def weights(self) -> Weights:
        return Weights(super().weights().version)

    def pieces(self) -> Iterator[Piece]:
        """No wider than search holds them. Adapters and the critic's head stay in fp32."""
        for network, optimizer in self.optimizers.items():
            for piece in optimizer.pieces():
                yield [
                    one._replace(
                        name=f"{network}/{one.name}", values=one.values.to(self._width(one.name))
                    )
                    for one in piece
                ]

    def _width(self, name: str) -> torch.dtype:
        is_wide = ".lora_" in name or ".score." in name
        return torch.float32 if is_wide else self.networks.dtype


class _RankFitter(SupervisedTrainer):
    """Its model comes as an outline, which is filled before the trainer begins."""

    def __init__(self, outline: PreTrainedModel) -> None:
        self._model = outline
        for parameter in outline.parameters():
            parameter.data = parameter.new_empty(parameter.shape)

    def take(self, piece: Piece) -> None:
        fill(dict(self._model.named_parameters()), piece)

    def begin(self, setup: TrainerSetup, last_reply_weight: float) -> None:
        super().__init__(self._model, setup, last_reply_weight)

    def pieces(self) -> Iterator[Piece]:
        return self._optimizer.pieces()


class _OnRanks:
    """Stands in for the trainer that each rank holds."""

    def __init__(self, held: Ranks, kind: type, *arguments: Any) -> None:
        self._ranks = held
        held.each_make(kind, *arguments)

    def __getattr__(self, method: str) -> Any:
        return partial(self._ranks.call, method)

    def save(self, folder: Path) -> None:
        self._ranks.call_to_write("save", folder)

    def restore(self, folder: Path) -> None:
        self._ranks.call_to_read("restore", folder)


class RayTrainer(_OnRanks):
    def __init__(self, held: Ranks, model: Path, config: PolicyConfig) -> None:
        super().__init__(held, _RankTrainer, held.lent(model), config)

    def export(self, folder: Path) -> None:
        self._ranks.call_to_write("export", folder)

    @contextmanager
    def publishing(self) -> Iterator[tuple[int, Iterator[Any]]]:
        """The weights' version, and references to their pieces. Any update waits meanwhile."""
        with self._ranks.turn:
            yield self.weights().version, self._ranks.stream("pieces")


@contextmanager
def supervised_on_ray(
    model: PreTrainedModel, setup: TrainerSetup, last_reply_weight: float, cluster: RayCluster
) -> Iterator[Any]:
    """A `SupervisedTrainer` on each rank. At the end, `model` has what they learnt."""
    with closing(Ranks(cluster, setup.threads)) as held:
        model.cpu()
        torch.cuda.empty_cache()  # a rank may be given this process's GPU
        trainer = _OnRanks(held, _RankFitter, _outline(model))
        for piece in sliced(model.named_parameters(), piece_size(model.num_parameters())):
            trainer.take(on_host(piece))
        trainer.begin(setup, last_reply_weight)
        yield trainer
        for reference in held.stream("pieces"):
            fill(trained_parameters(Actor(model)), ray.get(reference))


def _outline(model: PreTrainedModel) -> PreTrainedModel:
    """A copy in which each weight has its shape, but holds only one number."""
    hollow = {
        id(one): nn.Parameter(one.new_zeros(()).expand(one.shape), one.requires_grad)
        for one in model.parameters()
    }
    return deepcopy(model, hollow)
