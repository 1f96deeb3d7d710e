"""The plan for a GPU: FlexAttention, which skips each tile in which no query sees a key."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention.flex_attention import BlockMask, flex_attention

from diagtree.models.attention.kernels import heads_first

TILE = 128


@cache
def _kernel() -> Callable[..., Tensor]:
    # Each head shape and precision takes several, and passing the limit is an error.
    options: dict[str, Any] = {"fullgraph": True, "recompile_limit": 64}
    return torch.compile(flex_attention, **options)


@dataclass(frozen=True)
class Flex:
    mask: BlockMask

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        padding = (0, 0, 0, 0, 0, -len(query) % TILE)
        inputs = (heads_first(nn.functional.pad(part, padding)) for part in (query, key, value))
        with torch.autocast(query.device.type, enabled=False):
            output = _kernel()(*inputs, block_mask=self.mask, scale=scale, enable_gqa=True)
        return output[0].transpose(0, 1)[: len(query)]


def plan_flex(ends: Tensor) -> Flex:
    """The tiles come from `ends` alone: no mask of the whole row is ever made."""
    length = len(ends) + -len(ends) % TILE
    padding = torch.arange(len(ends), length, device=ends.device) + 1  # each sees itself
    ends = torch.cat([ends, padding])
    tiles = ends.view(-1, TILE)
    starts = torch.arange(0, length, TILE, device=ends.device)
    queries = starts[:, None]
    touched = (starts <= queries) & (queries < tiles.amax(1))
    full = (starts < queries) & (queries + TILE <= tiles.amin(1))

    def sees(_batch: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (key <= query) & (query < ends[key])

    return Flex(BlockMask.from_kv_blocks(*_listed(touched & ~full), *_listed(full), TILE, sees))


def _listed(tiles: Tensor) -> tuple[Tensor, Tensor]:
    """For each tile of queries: how many tiles of keys, and which."""
    flags = tiles.int()[None, None]
    return flags.sum(-1).int(), flags.argsort(dim=-1, descending=True, stable=True).int()
