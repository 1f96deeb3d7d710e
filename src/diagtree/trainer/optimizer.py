"""DeepSpeed, which makes every update, whatever the loss."""

import logging
import math
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from diagtree.models.loading import device
from diagtree.models.pieces import Piece, piece_size, sliced
from diagtree.rl.tree import Node, Tree
from diagtree.trainer import ranks
from diagtree.trainer.config import TrainerConfig
from diagtree.trainer.networks import Actor, Critic, trained_parameters
from diagtree.trainer.packing import pack_batches
from diagtree.trainer.shards import Shards, write_shards
from diagtree.utils.errors import DivergenceError

_MOMENTS = ("exp_avg", "exp_avg_sq")


def import_deepspeed() -> Any:
    os.environ.setdefault("DS_ACCELERATOR", device().type)
    os.environ.setdefault("LOCAL_RANK", "0")
    import deepspeed

    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", r"`torch\.distributed\.\w+` is deprecated")  # on every call
    # It takes seconds to fill this table, which is read only to build one operator. That needs a
    # compiler and minutes, and helps only several CPU ranks.
    deepspeed.ops.__compatible_ops__ = {}
    return deepspeed


class Optimizer:
    """The actor or the critic, with an AdamW optimiser for its weights that are not frozen.

    Every rank must call each method. Tensors that it gives are whole, and may be the live ones.
    """

    def __init__(self, module: Actor | Critic, config: TrainerConfig) -> None:
        if config.gradient_checkpointing:
            module.model.gradient_checkpointing_enable({"use_reentrant": False})
            module.train()  # transformers checkpoints only then; our attention has no dropout
        self._deepspeed = deepspeed = import_deepspeed()
        if not torch.distributed.is_initialized():
            store = torch.distributed.HashStore()  # type: ignore[attr-defined]
            ranks.join(store, 0, 1, on_loopback=True)
        # One rank has nothing to shard, and its search reads these very weights.
        self._stage = config.zero_stage if ranks.count() > 1 else min(config.zero_stage, 2)
        self.holds_only_shards = self._stage == 3
        self._module, self._trained, self.steps = module, trained_parameters(module), 0
        self.sizes = {name: one.numel() for name, one in self._trained.items()}
        self.loss = 0.0
        """The last step's, summed over its passes and the ranks."""
        table, groups = module.model.get_input_embeddings().weight, defaultdict(list)
        for parameter in self._trained.values():
            groups[config.embedding_rate if parameter is table else 1.0].append(parameter)
        self._optimiser = torch.optim.AdamW(
            [{"params": some, "factor": factor} for factor, some in groups.items()],
            weight_decay=config.weight_decay,
            fused=True,
        )
        self.engine, *_ = deepspeed.initialize(
            model=module,
            optimizer=self._optimiser,
            config={
                "train_micro_batch_size_per_gpu": 1,
                # A step is however many batches there are. Left to count them itself, ZeRO-2
                # keeps only the last batch's gradient.
                "managed_gradient_accumulation": False,
                "gradient_clipping": config.max_grad_norm,
                "zero_optimization": {"stage": self._stage, "reduce_bucket_size": 2**24},
            },
        )
        if self._stage == 0:
            # With one rank, this would only copy every gradient twice.
            self.engine.enable_backward_allreduce = ranks.count() > 1
        if self._stage == 3 and isinstance(module, Actor):
            deepspeed.zero.register_external_parameter(module, module.model.lm_head.weight)

    @contextmanager
    def step(
        self, learning_rate: float, passes: int, check: Callable[[], None] | None = None
    ) -> Iterator[None]:
        """One update, on the sum of the losses that all ranks give to `backward` inside.

        `check` is called once the ranks are in step again, and may raise to prevent the update.
        """
        self.loss, most = 0.0, int(max(*ranks.from_each(passes), 1))
        yield
        for _ in range(most - passes):
            self.engine.backward(self.idle_pass())
        if check:
            check()
        self.loss = sum(ranks.from_each(self.loss))
        if not math.isfinite(self.loss):
            raise DivergenceError(f"the loss is {self.loss}")
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate * group["factor"]
        self.engine.step()
        self.steps += 1
        # ZeRO skips such a step without a word. Plain AdamW takes it.
        norm = nn.utils.get_total_norm(self._trained.values()) if self._stage == 0 else 0.0
        if not (self.engine.was_step_applied() and math.isfinite(norm)):
            raise DivergenceError("the gradient is not finite")

    def backward(self, loss: Tensor) -> None:
        self.engine.backward(loss * ranks.count())  # DeepSpeed takes the ranks' mean
        self.loss += loss.item()

    def read(self, key: str) -> Tensor:
        """A weight by its name, or a moment of it, such as `exp_avg/NAME`."""
        if key == "steps":
            return torch.tensor([self.steps])
        moment, _, name = key.rpartition("/")
        parameter, utils = self._trained[name], self._deepspeed.utils
        value: Tensor
        if not moment:
            value = utils.safe_get_full_fp32_param(parameter) if self._stage == 3 else parameter
        elif self._stage == 0:
            value = self._optimiser.state[parameter][moment]
        else:
            value = utils.safe_get_full_optimizer_state(parameter, moment)
        return value.detach()

    def gather(self, name: str) -> Tensor:
        """A weight, by its name in the Hugging Face model."""
        return self.read(f"model.{name}")

    def pieces(self) -> Iterator[Piece]:
        """Of the trained weights."""
        weights = ((name, self.read(name)) for name in self.sizes)
        return sliced(weights, piece_size(sum(self.sizes.values())))

    def save(self, folder: Path, model: str) -> None:
        """The weights and the optimiser."""
        sizes = {"steps": 1} | self.sizes
        for moment in _MOMENTS if self.steps else ():
            sizes |= {f"{moment}/{name}": size for name, size in self.sizes.items()}
        write_shards(folder, model, sizes, self.read)

    def restore(self, folder: Path, model: str) -> None:
        state = Shards(folder, model)
        if not (steps := int(state["steps"])):
            return  # the weights are still the first ones
        for name, parameter in self._trained.items():
            self._write(parameter, None, state[name])
        # An empty step makes AdamW's state, and has ZeRO spread the weights from their shards.
        with self.step(0.0, passes=0):
            pass
        for name, parameter in self._trained.items():
            for moment in _MOMENTS:
                self._write(parameter, moment, state[f"{moment}/{name}"])
        self.steps = steps
        for entry in self._optimiser.state.values():
            entry["step"].fill_(steps)

    def idle_pass(self) -> Tensor:
        """A loss of 0. Ranks that made different numbers of passes would wait for ever."""
        reply = Node(reply_tokens=(0,), terminal=True)
        tree = Tree("", Node(observation_tokens=(0,), children=[reply]))
        [pack] = pack_batches([tree], math.inf, self._module.model.device)
        scores: Tensor = self.engine(pack)[0]
        return 0 * scores.sum()

    @torch.no_grad()
    def _write(self, parameter: nn.Parameter, moment: str | None, saved: Tensor) -> None:
        value, utils = saved.to(parameter.device), self._deepspeed.utils
        if self._stage == 0:
            (self._optimiser.state[parameter][moment] if moment else parameter).copy_(value)
        elif self._stage == 3:
            # Its setters of whole tensors fail on a size that the ranks do not divide.
            size = utils.safe_get_local_fp32_param(parameter).numel()
            padded = nn.functional.pad(value.flatten(), (0, size * ranks.count() - value.numel()))
            shard = padded.view(-1, size)[ranks.own()]
            if moment:
                utils.safe_set_local_optimizer_state(parameter, shard, moment)
            else:
                utils.safe_set_local_fp32_param(parameter, shard)
        elif moment:
            utils.safe_set_full_optimizer_state(parameter, value, moment)
        else:
            utils.safe_set_full_fp32_param(parameter, value)
