"""Attention in which a token sees only its ancestors.

Tokens go through the model as one flat row, and a `Plan` knows which sees which. It plugs into
transformers, and the rest of the model is untouched.

A row of trees is in depth-first order, so `ends` describes it: a token is seen by itself, and by
the tokens after it up to its end.
"""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

IMPLEMENTATION = "diagtree"


class Plan(Protocol):
    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Takes and gives [tokens, heads, head size]."""


Planner = Callable[[Tensor], Plan]
"""Makes the plan for a row of trees, from its `ends`."""


def computing_in(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


def hidden_states(
    model: Any, tokens: Tensor, positions: Tensor, plan: Plan, dtype: torch.dtype
) -> Tensor:
    """The last layer's output, [tokens, width]. The weights may be wider than `dtype`."""
    with computing_in(dtype, tokens.device):
        output = model.base_model(
            input_ids=tokens[None], position_ids=positions[None], use_cache=False, plan=plan
        )
    hidden: Tensor = output.last_hidden_state[0]
    return hidden


def _planned_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    plan: Plan,
    scaling: float,
    **_: Any,
) -> tuple[Tensor, None]:
    assert isinstance(module.layer_idx, int)
    # Under autocast, the rotary embedding has widened the queries and the keys.
    query, key, value = (part[0].transpose(0, 1).to(value.dtype) for part in (query, key, value))
    return plan.attend(module.layer_idx, query, key, value, scaling)[None], None


AttentionInterface.register(IMPLEMENTATION, _planned_attention)
