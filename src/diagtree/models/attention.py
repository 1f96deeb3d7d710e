"""Attention in which a token sees only its ancestors.

Tokens go through the model as one flat row. A `Plan` groups them into small blocks, each with
the keys that it needs, so the cost follows the depth of the tree and not the size of the row.
The function plugs into transformers, and the rest of the model is untouched.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

IMPLEMENTATION = "diagtree"


@dataclass(frozen=True)
class Blocks:
    """Blocks that are padded to one shape."""

    queries: Tensor  # [blocks, queries]: places in the row
    keys: Tensor  # [blocks, keys]: places in the row, or in the store
    visible: Tensor  # [blocks, queries, keys]


@dataclass(frozen=True)
class Plan:
    groups: Sequence[Blocks]
    order: Tensor  # [tokens]: each token's place among all the groups' queries, flattened
    store: Callable[[int, Tensor, Tensor], tuple[Tensor, Tensor]] | None = None
    """Saves a layer's new keys and values, and returns all that it holds."""


def hidden_states(model: Any, tokens: Tensor, positions: Tensor, plan: Plan) -> Tensor:
    """The last layer's output, [tokens, width]."""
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
    query, key, value = (part[0].transpose(0, 1) for part in (query, key, value))
    if plan.store:
        assert isinstance(module.layer_idx, int)
        key, value = plan.store(module.layer_idx, key, value)
    outputs = [_attend(query, key, value, blocks, scaling) for blocks in plan.groups]
    return torch.cat(outputs).index_select(0, plan.order)[None], None


def _attend(query: Tensor, key: Tensor, value: Tensor, blocks: Blocks, scaling: float) -> Tensor:
    """Takes and gives [tokens, heads, head size]."""
    count, width = blocks.queries.shape
    _, heads, size = query.shape
    key_heads = key.shape[1]
    shared = heads // key_heads

    def gather(source: Tensor, places: Tensor) -> Tensor:
        # Unlike indexing with [], index_select has a deterministic backward pass on a CPU.
        picked = source.index_select(0, places.flatten())
        return picked.view(*places.shape, *source.shape[1:]).transpose(1, 2)

    # Query heads that share a key head become extra queries, which spares copying the keys.
    output = nn.functional.scaled_dot_product_attention(
        gather(query, blocks.queries).reshape(count, key_heads, shared * width, size),
        gather(key, blocks.keys),
        gather(value, blocks.keys),
        attn_mask=blocks.visible.repeat(1, shared, 1)[:, None],
        scale=scaling,
    )
    return output.reshape(count, heads, width, size).transpose(1, 2).flatten(0, 1)


AttentionInterface.register(IMPLEMENTATION, _planned_attention)
