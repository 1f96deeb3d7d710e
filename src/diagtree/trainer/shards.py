"""A trained model's state in a checkpoint: whole tensors, in files that the ranks share out.

The files are the same for any number of ranks and any stage of ZeRO.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from torch import Tensor

from diagtree.models.pieces import grouped, one_by_one
from diagtree.trainer import ranks


def write_shards(
    folder: Path, model: str, sizes: Mapping[str, int], read: Callable[[str], Tensor]
) -> None:
    """Every rank reads every tensor, as that gathers it, and keeps only its own."""
    for number, keys in enumerate(one_by_one(grouped(sizes))):
        is_own, arrays = number % ranks.count() == ranks.own(), {}
        for key in keys:
            if is_own:
                arrays[key] = read(key).cpu().numpy()
            else:
                read(key)
        if is_own:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                save_file(arrays, folder / f"{model}{f'_{number}' if number else ''}.safetensors")
            except SafetensorError as error:
                raise OSError(error) from None
        arrays.clear()


class Shards:
    """A tensor is read only when it is asked for."""

    def __init__(self, folder: Path, model: str) -> None:
        self.files: dict[str, Path] = {}
        for file in folder.glob(f"{model}*.safetensors"):
            with safe_open(file, "pt") as opened:
                self.files |= dict.fromkeys(opened.keys(), file)

    def __getitem__(self, key: str) -> Tensor:
        with safe_open(self.files[key], "pt") as opened:
            tensor: Tensor = opened.get_tensor(key)
            return tensor
