"""The plan for long dialogues on a CPU. It copies no key, and needs no mask.

A run is a stretch of the row with no branch in it. It is seen by itself and by its descendants,
which come straight after it, so one causal call on two slices covers all its pairs. A token's
calls are then merged by their log-sum-exps.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

# scaled_dot_product_attention's own kernels. The public function hides the log-sum-exp.
flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
_flash_backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward

Run = tuple[slice, slice]
"""Its keys, and the queries that see them."""


def merge(output: Tensor, total: Tensor, part: Tensor, part_total: Tensor) -> None:
    """Adds attention over more keys, in place. A total is the log-sum-exp of the scores."""
    output.lerp_(part.to(output.dtype), (part_total - total).sigmoid_()[..., None].to(output.dtype))
    torch.logaddexp(total, part_total, out=total)


def heads_first(rows: Tensor) -> Tensor:
    return rows.transpose(0, 1)[None]


class _Attention(torch.autograd.Function):
    """On [1, heads, tokens, head size]."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, runs: list[Run], scale: float
    ) -> Tensor:
        output = torch.zeros_like(query, dtype=torch.float32)
        total = torch.full_like(output[..., 0], -torch.inf)
        for keys, seen_by in runs:
            inputs = query[:, :, seen_by], key[:, :, keys], value[:, :, keys]
            parts = flash(*inputs, is_causal=True, scale=scale)
            merge(output[:, :, seen_by], total[:, :, seen_by], *parts)
        output = output.to(query.dtype)
        ctx.save_for_backward(query, key, value, output, total)
        ctx.runs, ctx.scale = runs, scale
        return output

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        """Given the merged output and total, the kernel gives each run's exact share."""
        query, key, value, output, total = ctx.saved_tensors
        d_query, d_key, d_value = map(torch.zeros_like, (query, key, value))
        for keys, seen_by in ctx.runs:
            share, d_key[:, :, keys], d_value[:, :, keys] = _flash_backward(
                *(part[:, :, seen_by] for part in (upstream, query)),
                *(part[:, :, keys] for part in (key, value)),
                *(part[:, :, seen_by] for part in (output, total)),
                dropout_p=0.0,
                is_causal=True,
                scale=ctx.scale,
            )
            d_query[:, :, seen_by] += share
        return d_query, d_key, d_value, None, None


@dataclass(frozen=True)
class Runs:
    runs: list[Run]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        inputs = map(heads_first, (query, key, value))
        output: Tensor = _Attention.apply(*inputs, self.runs, scale)  # type: ignore[no-untyped-call]
        return output[0].transpose(0, 1)


def plan_runs(ends: Tensor) -> Runs:
    run_ends, lengths = ends.unique_consecutive(return_counts=True)
    stops = lengths.cumsum(0)
    bounds = zip((stops - lengths).tolist(), stops.tolist(), run_ends.tolist(), strict=True)
    return Runs([(slice(start, stop), slice(start, end)) for start, stop, end in bounds])
