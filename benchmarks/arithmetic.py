"""Tokens and floating-point operations, and the most that this machine can do."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import nn
from transformers import PreTrainedModel

from benchmarks.figures import seconds
from diagtree.models import cpu_operators
from diagtree.models.attention.runs import plan_runs
from diagtree.models.loading import head_size
from diagtree.rl.tree import Node, Tree
from diagtree.trainer.packing import Pack, node_tokens, pack_batches

NodePath = list[Node]


def paths(tree: Tree) -> Iterator[NodePath]:
    path: NodePath = []
    for node, _, depth in tree.walk():
        path[depth:] = [node]
        if node.terminal:
            yield list(path)


def token_counts(trees: Sequence[Tree]) -> dict[str, float]:
    """In an update: with every path by itself, and as we lay them out."""
    flat = sum(node_tokens(node) for tree in trees for path in paths(tree) for node in path)
    packed = len(_one_pack(trees).tokens)
    return {
        "paths": sum(1 for tree in trees for _ in paths(tree)),
        "flat_tokens": flat,
        "packed_tokens": packed,
        "token_ratio": flat / packed,
    }


def useful_flops(model: PreTrainedModel, trees: Sequence[Tree]) -> int:
    """Of an update. Work that is repeated or masked out does not count.

    The actor costs three forward passes and the reference one. The critic costs three, but has no
    use for the last replies.
    """
    config, whole, states = model.config, _one_pack(trees), _one_pack(trees, states_only=True)
    weights = sum(p.numel() for p in model.model.layers.parameters() if p.ndim == 2)
    per_pair = 4 * config.num_hidden_layers * config.num_attention_heads * head_size(model)

    def layers(pack: Pack) -> int:
        return 2 * weights * len(pack.tokens) + per_pair * int((pack.positions + 1).sum())

    head = 2 * model.lm_head.weight.numel() * len(whole.reply_places)
    return 4 * (layers(whole) + head) + 3 * layers(states)


def _one_pack(trees: Sequence[Tree], *, states_only: bool = False) -> Pack:
    [pack] = pack_batches(trees, math.inf, torch.device("cpu"), plan_runs, states_only=states_only)
    return pack


def matmul_rate() -> float:
    """FLOP/s in fp32: the best of several products, at several sizes and in either library."""
    libraries = [
        nn.functional.linear,
        *([cpu_operators.product] if cpu_operators.AVAILABLE else []),
    ]
    return max(
        2 * size**3 / seconds(partial(multiply, *torch.randn(2, size, size)))
        for multiply in libraries
        for size in (512, 1024, 2048)
        for _ in range(5)
    )
