"""Torch's own CPU operators, which are not public. Only this module calls them.

Large fp32 products on x86 go through oneDNN: torch uses MKL, which is far slower on AMD.
"""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

# Below these, setting up a call costs more than it saves.
_LEAST_WEIGHTS, _LEAST_ROWS = 100_000, 4
# oneDNN lays its second operand out anew at each call. For this many rows, as in a step of
# sampling, it is quicker to give it the rows there, and not the weights.
_FEW_ROWS = range(12, 65)
LAYOUT_BYTES = 2**31
AVAILABLE = platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()

# scaled_dot_product_attention's own kernels. The public function hides the log-sum-exp.
flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
flash_backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward


def product(rows: Tensor, weight: Tensor) -> Tensor:
    """`rows @ weight.T`, with no gradient."""
    result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, None, "none", [], "")
    return result


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return product(rows, weight)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, Tensor | None]:
        rows, weight = ctx.saved_tensors
        d_rows = d_weight = None
        if ctx.needs_input_grad[0]:
            d_rows = product(upstream, weight.T)
        if ctx.needs_input_grad[1]:
            pair = (part.flatten(0, -2).to_mkldnn() for part in (upstream, rows))
            d_weight, _ = torch.ops.aten.mkldnn_linear_backward_weights(*pair, weight, False)
        return d_rows, d_weight


class Layouts:
    """Copies of weights as oneDNN lays them out, which is half the work of a product with few rows.

    They are made as they are needed, up to `LAYOUT_BYTES`. Clear them when the weights change.
    """

    def __init__(self) -> None:
        self._copies: dict[int, Tensor] = {}
        self._bytes = 0

    def clear(self) -> None:
        self._copies, self._bytes = {}, 0

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """For products that have no gradient."""
        before = _LAYOUTS.set(self)
        try:
            yield
        finally:
            _LAYOUTS.reset(before)

    def of(self, weight: Tensor) -> Tensor | None:
        if (key := weight.data_ptr()) not in self._copies:
            if self._bytes + weight.nbytes > LAYOUT_BYTES:
                return None
            self._copies[key] = torch.ops.mkldnn._reorder_linear_weight(weight, _FEW_ROWS.start)
            self._bytes += weight.nbytes
        return self._copies[key]


_LAYOUTS: ContextVar[Layouts | None] = ContextVar("layouts", default=None)


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cpu or input.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        layouts = _LAYOUTS.get()
        if layouts and (laid_out := layouts.of(self.weight)) is not None:
            output = product(input, laid_out)
        elif input.numel() < _LEAST_ROWS * self.in_features:
            return super().forward(input)
        elif torch.is_grad_enabled():
            output = _Product.apply(input, self.weight)  # type: ignore[no-untyped-call]
        elif input.numel() // self.in_features in _FEW_ROWS:
            output = product(self.weight, input.flatten(0, -2).contiguous()).T.contiguous()
            output = output.view(*input.shape[:-1], -1)
        else:
            output = product(input, self.weight)
        return output if self.bias is None else output + self.bias


def use_onednn(model: nn.Module) -> None:
    for layer in model.modules():
        if AVAILABLE and type(layer) is nn.Linear and layer.weight.numel() >= _LEAST_WEIGHTS:
            layer.__class__ = _Linear
