"""The sentence encoder with LoRA adapters that we fitted. `benchmarks/` has the programs."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from diagtree.models.loading import prepare_torch

_RANK, _LONGEST, _BATCH = 16, 96, 32

Fitted = TypeVar("Fitted", bound="Adapted")


class Adapted(nn.Module):
    weights: Path

    def __init__(self, encoder: Path) -> None:
        """As it is before any fitting, with adapters that change nothing."""
        from peft import LoraConfig, get_peft_model

        super().__init__()
        self._tokenizer = AutoTokenizer.from_pretrained(encoder)
        base = AutoModel.from_pretrained(encoder, add_pooling_layer=False)
        adapters = LoraConfig(r=_RANK, lora_alpha=_RANK, target_modules="all-linear")
        self.encoder = get_peft_model(base, adapters).eval()

    def encode(self, texts: Sequence[str]) -> list[Tensor]:
        """A vector for each token of each text. Texts of like length are padded together."""
        ids = self._tokenizer(list(texts), truncation=True, max_length=_LONGEST)["input_ids"]
        order, encoded = sorted(range(len(ids)), key=lambda at: len(ids[at])), {}
        for start in range(0, len(order), _BATCH):
            some = order[start : start + _BATCH]
            batch = self._tokenizer.pad(
                {"input_ids": [ids[at] for at in some]}, return_tensors="pt"
            )
            for at, hidden in zip(some, self.encoder(**batch).last_hidden_state, strict=True):
                encoded[at] = hidden[: len(ids[at])].clone()
        return [encoded[at] for at in range(len(ids))]


class NameEncoder(Adapted):
    """It puts two names of one diagnosis or exam together, and names that only look alike apart."""

    weights = Path(__file__).with_name("names.safetensors")

    def forward(self, names: Sequence[str]) -> Tensor:
        return normalize(torch.stack([tokens.mean(0) for tokens in self.encode(names)]), dim=-1)


@cache
def fitted(kind: type[Fitted], encoder: Path) -> Fitted:
    prepare_torch(None)
    with torch.random.fork_rng(devices=[]):
        model = kind(encoder)
    unexpected = model.load_state_dict(load_file(kind.weights), strict=False).unexpected_keys
    assert not unexpected
    model.encoder = model.encoder.merge_and_unload()
    return model.requires_grad_(False)
