"""Saving a model as a plain Hugging Face folder."""

import json
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from diagtree.models.lora import is_adapted, merged
from diagtree.models.pieces import grouped, one_by_one
from diagtree.utils.errors import DiagtreeError

WEIGHTS = "model.safetensors"
_CHUNK_BYTES = 2**22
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

    sizes = {name: getattr(one, "ds_numel", one.numel()) for name, one in own.items()}
    for names in one_by_one(grouped(sizes)):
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
    try:
        parts = [
            write_piece(model, piece, folder).rename(folder / f"{number}.part")
            for number, piece in enumerate(plain_pieces(model, gather))
        ]
    except SafetensorError as error:
        raise DiagtreeError(f"{folder}: cannot save the model: {error}") from None
    _join(parts, folder / WEIGHTS)
    if is_adapted(model):
        config = deepcopy(model.config)
        config.dtype = model.base_model.norm.weight.dtype
        config.merged_adapters = config.dtype == torch.float32
        config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _join(parts: list[Path], whole: Path) -> None:
    """Several safetensors files become the one that the library would write. It can write one
    only from tensors that are all in memory."""
    tensors: list[tuple[str, dict[str, Any], Path, range]] = []
    for part in parts:
        with part.open("rb") as file:
            listed = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            header: dict[str, Any] = {"__metadata__": listed.pop("__metadata__")}
            for name, entry in listed.items():
                span = range(*(file.tell() + offset for offset in entry["data_offsets"]))
                tensors.append((name, entry, part, span))
    tensors.sort(key=lambda one: (one[1]["dtype"] != "F32", one[0]))  # wide first, for alignment
    end = 0
    for name, entry, _, span in tensors:
        header[name] = entry | {"data_offsets": [end, end := end + len(span)]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with whole.open("wb") as joined:
        joined.write(len(text).to_bytes(8, "little") + text)
        for _, _, part, span in tensors:
            with part.open("rb") as file:
                file.seek(span.start)
                for start in span[::_CHUNK_BYTES]:
                    joined.write(file.read(min(_CHUNK_BYTES, span.stop - start)))
    for part in parts:
        part.unlink()
