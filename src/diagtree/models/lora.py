"""LoRA. Models that are adapted from one base share its weights in memory."""

from copy import deepcopy
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import PreTrainedModel

# Fixed, so that a learning rate suits any rank.
ALPHA = 32
_ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]
_DENSE = ["gate_proj", "up_proj", "down_proj"]

Module = TypeVar("Module", bound=nn.Module)


def twin(module: Module) -> Module:
    """A copy that shares the frozen weights."""
    return deepcopy(module, {id(p): p for p in module.parameters() if not p.requires_grad})


def adapted_layers(base: PreTrainedModel) -> list[str]:
    return _ATTENTION if base.config.model_type.endswith("moe") else _ATTENTION + _DENSE


def adapted(base: PreTrainedModel, rank: int, seed: int) -> PreTrainedModel:
    """Freezes `base`, and gives a twin with new fp32 adapters, which change nothing yet."""
    from peft import LoraConfig, inject_adapter_in_model

    model = twin(base.requires_grad_(False))
    config = LoraConfig(r=rank, lora_alpha=ALPHA, target_modules=adapted_layers(base))
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        inject_adapter_in_model(config, model)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()
    return model


def is_adapted(model: PreTrainedModel) -> bool:
    return any(".lora_" in name for name, _ in model.named_parameters())


def save_adapter(model: PreTrainedModel, folder: Path) -> None:
    """In PEFT's format, which vLLM reads."""
    weights = {
        f"base_model.model.{name.replace('.default', '')}": parameter.detach()
        for name, parameter in model.named_parameters()
        if ".lora_" in name
    }
    model.peft_config["default"].save_pretrained(str(folder))
    save_file(weights, folder / "adapter_model.safetensors")


@torch.no_grad()
def merged(layer: Any, generator: torch.Generator) -> Tensor:
    """An adapted layer's weight, in host memory and as wide as the base's, which is left alone."""
    base = layer.base_layer.weight
    wide: Tensor = (base.float() + layer.get_delta_weight("default")).cpu()
    return _to_bf16(wide, generator) if base.dtype == torch.bfloat16 else wide


def _to_bf16(wide: Tensor, generator: torch.Generator) -> Tensor:
    """Up or down at random, in proportion to how near each is, so that the mean is kept. The
    nearest value would mostly be the base's own, and the adapter would be lost."""
    bits = wide.view(torch.int32)
    noise = torch.randint(2**16, bits.shape, generator=generator, dtype=torch.int32)
    return ((bits + noise) & -(2**16)).view(torch.float32).bfloat16()
