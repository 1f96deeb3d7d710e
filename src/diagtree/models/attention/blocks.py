"""The plain plan, for any device: blocks of queries, each with a copy of the keys that it needs."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Blocks:
    """Blocks that are padded to one shape."""

    queries: Tensor  # [blocks, queries]: places in the row
    keys: Tensor  # [blocks, keys]: places in the row, or in a cache
    visible: Tensor  # [blocks, queries, keys]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """For blocks that cover the row in order."""
        return self.outputs(query, key, value, scale)[: len(query)]

    def outputs(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """[blocks * queries, heads, head size]"""
        query, key, value, mask = self.gather(query, key, value)
        output = nn.functional.scaled_dot_product_attention(query, key, value, mask, scale=scale)
        return self.as_rows(output)

    def gather(
        self, query: Tensor, key: Tensor, value: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Query heads that share a key head become extra queries, which spares copying the keys."""
        _, key_heads, size = key.shape
        return (
            _pick(query, self.queries).reshape(len(self.queries), key_heads, -1, size),
            _pick(key, self.keys),
            _pick(value, self.keys),
            self.visible.repeat(1, query.shape[1] // key_heads, 1)[:, None],
        )

    def as_rows(self, output: Tensor) -> Tensor:
        count, width = self.queries.shape
        return output.reshape(count, -1, width, output.shape[-1]).transpose(1, 2).flatten(0, 1)


def _pick(source: Tensor, places: Tensor) -> Tensor:
    # Unlike indexing with [], index_select has a deterministic backward pass on a CPU.
    picked = source.index_select(0, places.flatten())
    return picked.view(*places.shape, *source.shape[1:]).transpose(1, 2)


def plan_blocks(ends: Tensor, block: int = 128) -> Blocks:
    """All that a block sees outside itself is the ancestors of its first token."""
    places = torch.arange(len(ends), device=ends.device)
    starts = places[::block, None]
    queries = (starts + torch.arange(block, device=ends.device)).clamp(max=len(ends) - 1)
    needed = (places < starts + block) & (ends > starts)
    counts = needed.sum(1, keepdim=True)
    real = torch.arange(int(counts.max()), device=ends.device) < counts
    keys = torch.zeros_like(real, dtype=torch.long)
    keys[real] = needed.nonzero()[:, 1]
    first, last = keys[:, None], (ends[keys] * real)[:, None]
    return Blocks(queries, keys, (first <= queries[..., None]) & (queries[..., None] < last))
