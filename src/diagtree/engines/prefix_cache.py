"""Runs a model so that each token is computed once, whichever sequences share it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from diagtree.errors import InputError
from diagtree.models.attention import Blocks, Plan, hidden_states

_BLOCK_WIDTHS = (1, 8, 64)
_PASS_TOKENS = 4096


@dataclass(slots=True)
class Cursor:
    """A growing sequence, and where the cache holds the part of it that has been computed."""

    tokens: list[int]
    slots: list[int] = field(default_factory=list)
    generation: int = -1
    computed: int = 0
    """How many tokens went through the model on this sequence's account."""


@dataclass(frozen=True, slots=True)
class _Span:
    cursor: Cursor
    start: int
    end: int

    @property
    def width(self) -> int:
        return next(width for width in _BLOCK_WIDTHS if self.end - self.start <= width)


class PrefixCache:
    """A trie of tokens. Each has a slot with its keys, values and last hidden state.

    When the slots run out, all are dropped, and sequences in progress are computed again.
    """

    def __init__(self, model: PreTrainedModel, gigabytes: float) -> None:
        config = model.config
        size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        layers, heads = config.num_hidden_layers, config.num_key_value_heads
        slot_bytes = (2 * layers * heads * size + config.hidden_size) * model.dtype.itemsize
        self.capacity = int(gigabytes * 2**30 / slot_bytes)
        like = {"dtype": model.dtype, "device": model.device}
        self._model = model
        self._vocabulary: int = config.vocab_size
        self._keys = torch.empty(layers, self.capacity, heads, size, **like)
        self._values = torch.empty_like(self._keys)
        self._hidden = torch.empty(self.capacity, config.hidden_size, **like)
        self._trie: dict[int, int] = {}  # (parent's slot, token), as one number -> slot
        self._generation = 0

    def clear(self) -> None:
        self._trie.clear()
        self._generation += 1

    def admit(self, lengths: Iterable[int]) -> int:
        """How many of these sequences to run at once, leaving room to go on after a clear."""
        total = count = 0
        for length in lengths:
            if length > self.capacity:
                raise InputError(
                    f"engine.cache_gb holds {self.capacity} tokens, and a dialogue needs {length}"
                )
            total += length
            if count and 2 * total > self.capacity:
                break
            count += 1
        return count

    def hidden(self, slots: Sequence[int]) -> Tensor:
        return self._hidden.index_select(0, self._tensor(slots))

    @torch.no_grad()
    def advance(self, cursors: Sequence[Cursor]) -> None:
        """Gives every token of every cursor a slot, computing those that are new."""
        if len(self._trie) + sum(map(self._follow, cursors)) > self.capacity:
            self.clear()
        spans: list[_Span] = []
        first_slot = len(self._trie)
        for cursor in cursors:
            # An earlier cursor of this batch may have claimed the same tokens by now.
            if self._follow(cursor):
                spans += self._claim(cursor)
            if len(self._trie) - first_slot >= _PASS_TOKENS:
                self._compute(spans, first_slot)
                spans, first_slot = [], len(self._trie)
        if spans:
            self._compute(spans, first_slot)

    def _follow(self, cursor: Cursor) -> int:
        """Moves a cursor along the trie, and returns how many of its tokens are not there."""
        if cursor.generation != self._generation:
            cursor.slots, cursor.generation = [], self._generation
        slots, find, vocabulary = cursor.slots, self._trie.get, self._vocabulary
        slot: int | None = slots[-1] if slots else -1
        for token in cursor.tokens[len(slots) :]:
            assert slot is not None
            if (slot := find(slot * vocabulary + token)) is None:
                break
            slots.append(slot)
        return len(cursor.tokens) - len(slots)

    def _claim(self, cursor: Cursor) -> list[_Span]:
        start, end = len(cursor.slots), len(cursor.tokens)
        parent = cursor.slots[-1] if start else -1
        for token in cursor.tokens[start:]:
            slot = len(self._trie)
            self._trie[parent * self._vocabulary + token] = slot
            parent = slot
            cursor.slots.append(slot)
        cursor.computed += end - start
        step = _BLOCK_WIDTHS[-1]
        return [_Span(cursor, at, min(at + step, end)) for at in range(start, end, step)]

    def _compute(self, spans: list[_Span], first_slot: int) -> None:
        """One forward pass. The spans' slots run on from `first_slot`, in order."""
        tokens = [token for s in spans for token in s.cursor.tokens[s.start : s.end]]
        positions = np.array([place for s in spans for place in range(s.start, s.end)])
        new = slice(first_slot, first_slot + len(tokens))

        def store(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            self._keys[layer, new], self._values[layer, new] = keys, values
            return self._keys[layer], self._values[layer]

        groups, order, offset = [], np.empty(len(tokens), dtype=np.int64), 0
        for _, members in groupby(sorted(spans, key=lambda s: s.width), lambda s: s.width):
            group = list(members)
            starts = np.array([s.cursor.slots[s.start] - first_slot for s in group])
            lengths = np.array([s.end - s.start for s in group])
            steps = np.arange(lengths.max())
            queries = starts[:, None] + np.minimum(steps, lengths[:, None] - 1)
            keys = np.zeros((len(group), max(s.end for s in group)), dtype=np.int64)
            for row, span in zip(keys, group, strict=True):
                row[: span.end] = span.cursor.slots[: span.end]
            visible = np.arange(keys.shape[1]) <= positions[queries][:, :, None]
            real = steps < lengths[:, None]
            order[queries[real]] = offset + np.flatnonzero(real)
            offset += queries.size
            groups.append(Blocks(*map(self._tensor, (queries, keys, visible))))
        plan = Plan(groups, self._tensor(order), store)
        self._hidden[new] = hidden_states(
            self._model, self._tensor(tokens), self._tensor(positions), plan
        )

    def _tensor(self, values: Sequence[int] | np.ndarray) -> Tensor:
        return torch.as_tensor(np.asarray(values), device=self._hidden.device)
