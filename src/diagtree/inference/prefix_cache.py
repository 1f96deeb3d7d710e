"""Runs a model so that each token is computed once, whichever sequences share it."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from diagtree.models.attention import hidden_states
from diagtree.models.attention.cached import SPAN_WIDTHS, CachedPlan, Span
from diagtree.models.loading import head_size
from diagtree.utils.errors import InputError

_PASS_TOKENS = 2048


@dataclass(slots=True)
class Cursor:
    """A growing sequence, and where the cache holds the part of it that has been computed."""

    tokens: list[int]
    longest: int
    """The length to which it may grow."""
    slots: "array[int]" = field(default_factory=lambda: array("q"))
    generation: int = -1
    computed: int = 0
    """How many tokens went through the model on this sequence's account."""
    given: int = field(init=False)
    """Its length at first."""

    def __post_init__(self) -> None:
        self.given = len(self.tokens)


class PrefixCache:
    """A trie of tokens. Each has a slot with its keys, values and last hidden state.

    When the slots run out, the sequences that were used last keep half of them. So branches that
    have ended go first, and any that is needed after all is computed again.
    """

    def __init__(self, model: PreTrainedModel, gigabytes: float, dtype: torch.dtype) -> None:
        config, size = model.config, head_size(model)
        layers, heads = config.num_hidden_layers, config.num_key_value_heads
        slot_bytes = (2 * layers * heads * size + config.hidden_size) * dtype.itemsize
        self.capacity = int(gigabytes * 2**30 / slot_bytes)
        self.model = model
        self._vocabulary: int = config.vocab_size
        self._hidden = torch.empty(
            self.capacity, config.hidden_size, dtype=dtype, device=model.device
        )
        self._keys = self._hidden.new_empty(layers, self.capacity, heads, size)
        self._values = torch.empty_like(self._keys)
        self._trie: dict[int, int] = {}  # (parent's slot, token), as one number -> slot
        self._tips: dict[int, None] = {}  # the slots at which sequences end, the latest last
        self._generation = 0

    def clear(self) -> None:
        self._trie.clear()
        self._tips.clear()
        self._generation += 1

    def hidden(self, slots: Sequence[int]) -> Tensor:
        return self._hidden.index_select(0, self._tensor(slots))

    @torch.no_grad()
    def advance(self, waiting: Sequence[Cursor]) -> int:
        """Gives a slot to every token of as many of the cursors as there is room for, computing
        those that are new. Returns how many that is: at least the first."""
        cursors, needed = self._admit(waiting)
        if len(self._trie) + needed > self.capacity:
            self._evict(cursors, min(self.capacity // 2, self.capacity - cursors[0].longest))
        spans: list[tuple[Cursor, Span]] = []
        first_slot = len(self._trie)
        for cursor in cursors:
            # An earlier cursor of this batch may have claimed the same tokens by now.
            if self._follow(cursor):
                spans += [(cursor, span) for span in self._claim(cursor)]
            self._touch(cursor)
            if len(self._trie) - first_slot >= _PASS_TOKENS:
                self._compute(spans)
                spans, first_slot = [], len(self._trie)
        if spans:
            self._compute(spans)
        return len(cursors)

    def _admit(self, waiting: Sequence[Cursor]) -> tuple[Sequence[Cursor], int]:
        """The first cursors that can grow to their ends in half the slots, and the tokens that
        they lack now. A slot that several share counts once."""
        if (longest := max(cursor.longest for cursor in waiting)) > self.capacity:
            raise InputError(
                f"engine.cache_gb holds {self.capacity} tokens, and a dialogue needs {longest}"
            )
        if 2 * sum(cursor.longest for cursor in waiting) <= self.capacity:
            return waiting, sum(map(self._follow, waiting))
        counted = np.zeros(len(self._trie), dtype=bool)
        total = needed = 0
        for count, cursor in enumerate(waiting):
            missing = self._follow(cursor)
            slots = np.array(cursor.slots)
            total += cursor.longest - int(np.count_nonzero(counted[slots]))
            if count and 2 * total > self.capacity:
                return waiting[:count], needed
            counted[slots] = True
            needed += missing
        return waiting, needed

    def _touch(self, cursor: Cursor) -> None:
        if cursor.slots:
            self._tips.pop(cursor.slots[-1], None)
            self._tips[cursor.slots[-1]] = None

    def _evict(self, cursors: Sequence[Cursor], room: int) -> None:
        """Keeps at most `room` slots, the cursors' first, and moves them to the front in order."""
        for cursor in cursors:
            self._touch(cursor)
        parents, tokens = np.divmod(np.fromiter(self._trie, np.int64), self._vocabulary)
        parent_of, wanted = parents.tolist(), {-1}
        for slot in reversed(self._tips):
            path = []
            while slot not in wanted:
                path.append(slot)
                slot = parent_of[slot]
            if (room := room - len(path)) < 0:
                break
            wanted.update(path)
        kept = np.array(sorted(wanted - {-1}), dtype=np.int64)
        moved = {old: new for new, old in enumerate(kept.tolist())}
        new_parents = np.where(parents[kept] < 0, -1, kept.searchsorted(parents[kept]))
        edges = new_parents * self._vocabulary + tokens[kept]
        self._trie = {edge: slot for slot, edge in enumerate(edges.tolist())}
        self._tips = {moved[slot]: None for slot in self._tips if slot in moved}
        self._generation += 1
        for start in range(0, len(kept), _PASS_TOKENS):
            sources = self._tensor(kept[start : start + _PASS_TOKENS])
            for store in (self._hidden, *self._keys, *self._values):
                store[start : start + len(sources)] = store[sources]

    def _follow(self, cursor: Cursor) -> int:
        """Moves a cursor along the trie, and returns how many of its tokens are not there."""
        if cursor.generation != self._generation:
            cursor.slots, cursor.generation = array("q"), self._generation
        slots, find, vocabulary = cursor.slots, self._trie.get, self._vocabulary
        slot: int | None = slots[-1] if slots else -1
        for token in cursor.tokens[len(slots) :]:
            assert slot is not None
            if (slot := find(slot * vocabulary + token)) is None:
                break
            slots.append(slot)
        return len(cursor.tokens) - len(slots)

    def _claim(self, cursor: Cursor) -> list[Span]:
        start, end = len(cursor.slots), len(cursor.tokens)
        parent = cursor.slots[-1] if start else -1
        for token in cursor.tokens[start:]:
            slot = len(self._trie)
            self._trie[parent * self._vocabulary + token] = slot
            parent = slot
            cursor.slots.append(slot)
        cursor.computed += end - start
        step = SPAN_WIDTHS[-1]
        starts = range(start, end, step)
        return [Span(cursor.slots, at, min(at + step, end), cursor.given) for at in starts]

    def _compute(self, spans: list[tuple[Cursor, Span]]) -> None:
        """One forward pass."""
        tokens = [token for cursor, s in spans for token in cursor.tokens[s.start : s.end]]
        positions = [place for _, s in spans for place in range(s.start, s.end)]
        plan = CachedPlan([span for _, span in spans], self._keys, self._values)
        self._hidden[plan.new] = hidden_states(
            self.model, self._tensor(tokens), self._tensor(positions), plan, self._hidden.dtype
        )

    def _tensor(self, values: Sequence[int] | np.ndarray) -> Tensor:
        return torch.as_tensor(np.asarray(values), device=self._hidden.device)
