"""Saving a model as a plain Hugging Face folder."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from diagtree.models.lora import is_adapted, merged
from diagtree.models.pieces import grouped
from diagtree.utils.errors import DiagtreeError
from diagtree.utils.files import write_json

WEIGHTS = "model.safetensors"
Gather = Callable[[str], Tensor]
"""For a model that holds only shards: the whole of the weight with that name."""


def plain_pieces(
    model: PreTrainedModel, gather: Gather | None = None
) -> Iterator[dict[str, Tensor]]:
    """The weights of the plain model that equals `model`. Tied ones come once."""
    own = {name: one for name, one in model.named_parameters() if ".lora_" not in name}
    generator = torch.Generator().manual_seed(0)

    def whole(name: str) -> Tensor:
        if name.endswith(".base_layer.weight"):
            return merged(model.get_submodule(name.removesuffix(".base_layer.weight")), generator)
        return gather(name) if gather else own[name].detach()

    for names in grouped({name: getattr(p, "ds_numel", p.numel()) for name, p in own.items()}):
        yield {name.replace(".base_layer", ""): whole(name) for name in names}


def write_piece(model: PreTrainedModel, piece: dict[str, Tensor], folder: Path) -> Path:
    """By way of transformers, which gives some weights other names and shapes on disk."""
    model.save_pretrained(folder, state_dict=piece)
    return folder / WEIGHTS


def save_model(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    folder: Path,
    gather: Gather | None = None,
) -> None:
    """With any adapters merged, the tokenizer and its template."""
    for earlier in folder.glob("model*.safetensors*"):
        earlier.unlink()
    try:
        if gather or is_adapted(model) or model.device.type != "cpu":
            _save_in_pieces(model, plain_pieces(model, gather), folder)
        else:
            model.save_pretrained(folder)  # which copies nothing
    except SafetensorError as error:
        raise DiagtreeError(f"{folder}: cannot save the model: {error}") from None
    if is_adapted(model):
        config = deepcopy(model.config)
        config.dtype = model.base_model.norm.weight.dtype
        config.merged_adapters = config.dtype == torch.float32
        config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _save_in_pieces(
    model: PreTrainedModel, pieces: Iterator[dict[str, Tensor]], folder: Path
) -> None:
    files = [
        write_piece(model, piece, folder).rename(folder / f"model-{number:05d}.safetensors")
        for number, piece in enumerate(pieces, 1)
    ]
    if len(files) == 1:
        files[0].rename(folder / WEIGHTS)
        return
    places: dict[str, str] = {}
    for file in files:
        with safe_open(file, "pt") as opened:
            places |= dict.fromkeys(opened.keys(), file.name)
    size = sum(file.stat().st_size for file in files)
    index = {"metadata": {"total_size": size}, "weight_map": places}
    write_json(folder / f"{WEIGHTS}.index.json", index)
