"""This process's place among the trainer ranks. Unless it has joined others, it is the only one."""

import os
import socket
from collections.abc import Sequence
from typing import Any

import torch
from torch import distributed

from diagtree.models.loading import device
from diagtree.trainer.packing import Piece


def join(store: Any, rank: int, size: int, *, on_loopback: bool) -> None:
    if on_loopback:
        for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
            os.environ.setdefault(variable, socket.if_indextoname(1))
    backend = "nccl" if device().type == "cuda" else "gloo"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=size)


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def own() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def from_each(value: float) -> list[float]:
    """Every rank must call it."""
    if count() == 1:
        return [value]
    values = torch.zeros(count(), dtype=torch.float64, device=device())
    values[own()] = value
    distributed.all_reduce(values)
    return values.tolist()


def balanced(pieces: Sequence[Piece], ranks: int) -> list[list[Piece]]:
    """The largest first, each goes to the rank with the fewest tokens. Order is kept."""
    loads, owners = [0] * ranks, {}
    for piece in sorted(pieces, key=lambda piece: -piece.tokens):
        owners[piece] = rank = loads.index(min(loads))
        loads[rank] += piece.tokens
    return [[piece for piece in pieces if owners[piece] == rank] for rank in range(ranks)]


def own_share(pieces: Sequence[Piece]) -> Sequence[Piece]:
    return balanced(pieces, count())[own()]
