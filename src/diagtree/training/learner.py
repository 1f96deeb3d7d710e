"""The one trainer: DeepSpeed makes every update, whatever the loss."""

import logging
import math
import os
import socket
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from diagtree.config import TrainerConfig
from diagtree.errors import DiagtreeError
from diagtree.models.loading import device
from diagtree.training.heads import Actor, Critic

Batch = TypeVar("Batch")


def _start_deepspeed() -> Any:
    """Imports DeepSpeed, in a process group of one that listens on loopback only."""
    os.environ.setdefault("DS_ACCELERATOR", device().type)
    os.environ.setdefault("LOCAL_RANK", "0")
    for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        os.environ.setdefault(variable, socket.if_indextoname(1))
    import deepspeed

    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    # This operator needs a compiler and minutes to build, and only helps several CPU ranks.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    if not torch.distributed.is_initialized():
        backend = "nccl" if device().type == "cuda" else "gloo"
        store = torch.distributed.HashStore()  # type: ignore[attr-defined]
        torch.distributed.init_process_group(backend, store=store, rank=0, world_size=1)
    return deepspeed


class Learner:
    """The actor or the critic, with an AdamW optimiser for its weights that are not frozen."""

    def __init__(self, module: Actor | Critic, config: TrainerConfig) -> None:
        if config.gradient_checkpointing:
            module.model.gradient_checkpointing_enable({"use_reentrant": False})
            module.train()  # transformers checkpoints only then; our attention has no dropout
        trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self._optimiser = torch.optim.AdamW(trained, weight_decay=0.0, fused=True)
        self._engine, *_ = _start_deepspeed().initialize(
            model=module,
            optimizer=self._optimiser,
            config={
                "train_micro_batch_size_per_gpu": 1,
                # A step is however many batches there are. Left to count them itself, ZeRO-2
                # keeps only the last batch's gradient.
                "managed_gradient_accumulation": False,
                "gradient_clipping": config.max_grad_norm,
                "zero_optimization": {"stage": config.zero_stage, "reduce_bucket_size": 2**24},
            },
        )
        if config.zero_stage == 0:
            # With one rank, this would only copy every gradient twice.
            self._engine.enable_backward_allreduce = torch.distributed.get_world_size() > 1

    def step(
        self,
        batches: Iterable[Batch],
        loss_of: Callable[[nn.Module, Batch], Tensor],
        learning_rate: float,
    ) -> float:
        """One update on the sum of the batches' losses, which it returns."""
        total = 0.0
        for batch in batches:
            loss = loss_of(self._engine, batch)
            self._engine.backward(loss)
            total += loss.item()
        if not math.isfinite(total):
            raise DiagtreeError(f"the loss is {total}; try a lower learning rate")
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate
        self._engine.step()
        return total
