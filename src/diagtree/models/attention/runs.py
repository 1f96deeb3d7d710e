"""The plan for long dialogues on a CPU. It copies no key, and needs no mask.

A run is a stretch of the row with no branch in it. It is seen by itself and by its descendants,
which come straight after it, so one causal call on two slices covers all its pairs. A token's
calls are then merged by their log-sum-exps.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from diagtree.models.attention.kernels import attend, causal_gradients, heads_first, merge

RunBounds = tuple[slice, slice]
"""Its keys, and the queries that see them."""


class _Attention(torch.autograd.Function):
    """On [1, heads, tokens, head size]."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, runs: list[RunBounds], scale: float
    ) -> Tensor:
        output = torch.zeros_like(query, dtype=torch.float32)
        total = torch.full_like(output[..., 0], -torch.inf)
        for keys, seen_by in runs:
            inputs = query[:, :, seen_by], key[:, :, keys], value[:, :, keys]
            parts = attend(*inputs, scale, causal=True)
            merge(output[:, :, seen_by], total[:, :, seen_by], *parts)
        output = output.to(query.dtype)
        ctx.save_for_backward(query, key, value, output, total)
        ctx.runs, ctx.scale = runs, scale
        return output

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        query, key, value, output, total = ctx.saved_tensors
        d_query, d_key, d_value = map(torch.zeros_like, (query, key, value))
        for keys, seen_by in ctx.runs:
            share, d_key[:, :, keys], d_value[:, :, keys] = causal_gradients(
                upstream[:, :, seen_by],
                query[:, :, seen_by],
                key[:, :, keys],
                value[:, :, keys],
                output[:, :, seen_by],
                total[:, :, seen_by],
                ctx.scale,
            )
            d_query[:, :, seen_by] += share
        return d_query, d_key, d_value, None, None


@dataclass(frozen=True)
class Runs:
    runs: list[RunBounds]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        inputs = map(heads_first, (query, key, value))
        output: Tensor = _Attention.apply(*inputs, self.runs, scale)  # type: ignore[no-untyped-call]
        return output[0].transpose(0, 1)


def plan_runs(ends: Tensor) -> Runs:
    run_ends, lengths = ends.unique_consecutive(return_counts=True)
    stops = lengths.cumsum(0)
    bounds = zip((stops - lengths).tolist(), stops.tolist(), run_ends.tolist(), strict=True)
    return Runs([(slice(start, stop), slice(start, end)) for start, stop, end in bounds])
