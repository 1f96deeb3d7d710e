"""Weights move and are saved a piece at a time, so that no process holds a second whole model."""

import ctypes
import platform
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

_PIECES, _LEAST_NUMBERS = 32, 2**22


class Slice(NamedTuple):
    """Part of a flattened tensor."""

    name: str
    start: int
    values: Tensor


Piece = list[Slice]


def piece_size(numbers: int) -> int:
    """A small model is one piece."""
    return max(numbers // _PIECES, _LEAST_NUMBERS)


def grouped(sizes: Mapping[str, int]) -> list[list[str]]:
    """The tensors' names, in order. A tensor that is larger than a piece is a group by itself."""
    groups: list[list[str]] = []
    size, room = piece_size(sum(sizes.values())), -1
    for name, numbers in sizes.items():
        if numbers > room:
            groups.append([])
            room = size
        groups[-1].append(name)
        room -= numbers
    return groups


def one_by_one(groups: list[list[str]]) -> Iterator[list[str]]:
    """Between two, freed memory goes back to the system. glibc would lay the next piece's copy
    beside the last one's, and keep both."""
    for place, names in enumerate(groups):
        if place and platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
        yield names


def sliced(tensors: Iterable[tuple[str, Tensor]], size: int) -> Iterator[Piece]:
    """Views, with at most `size` numbers in a piece."""
    piece: Piece = []
    room = size
    for name, tensor in tensors:
        for place, values in enumerate(tensor.detach().flatten().split(size)):
            if len(values) > room:
                yield piece
                piece, room = [], size
            piece.append(Slice(name, place * size, values))
            room -= len(values)
    yield piece


def on_host(piece: Piece) -> Piece:
    """A copy to send to another process. A view would take its whole tensor with it."""
    return [one._replace(values=one.values.to("cpu", copy=True)) for one in piece]


@torch.no_grad()
def fill(tensors: Mapping[str, Tensor], piece: Piece) -> None:
    for name, start, values in piece:
        tensors[name].view(-1)[start : start + len(values)].copy_(values)
