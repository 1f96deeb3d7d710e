"""The plan for new tokens whose ancestors' keys and values are in a cache.

Each span of new tokens is a block, with a copy of its keys. Replies to one long dialogue share a
block, and so the copy. On a CPU, a long stretch of slots, such as a prompt's, is read where it
lies, once for all the spans that see it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from diagtree.models.attention.blocks import Blocks
from diagtree.models.attention.kernels import attend, heads_first, merge
from diagtree.models.cpu_operators import flash

SPAN_WIDTHS = (1, 8, 64)
_LONG_STRETCH = 96
_SIBLINGS = 4

_Slots = Sequence[int] | np.ndarray
_Stretches = dict[tuple[int, int], list[int]]
"""By its bounds, the new tokens that see a stretch."""
_Layout = tuple[tuple[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""The fields of `Blocks`, and which of its queries are not padding."""


@dataclass(frozen=True, slots=True)
class Span:
    """The new tokens from `start` to `end` of a sequence."""

    slots: Sequence[int]
    start: int
    end: int
    given: int = 0
    """How much of the sequence came before its reply."""

    @property
    def width(self) -> int:
        return next(width for width in SPAN_WIDTHS if self.end - self.start <= width)


class CachedPlan:
    """The spans' slots run on from the first one's, in order."""

    def __init__(self, spans: Sequence[Span], keys: Tensor, values: Tensor) -> None:
        self._keys, self._values = keys, values  # [layers, slots, heads, head size]
        self.new = slice(spans[0].slots[spans[0].start], spans[-1].slots[spans[-1].end - 1] + 1)
        self._groups: list[Blocks] = []
        stretches: _Stretches = defaultdict(list)
        order, offset = np.empty(self.new.stop - self.new.start, dtype=np.int64), 0
        families, alone = _families(spans)
        groups = [self._sibling_blocks(families, stretches)] if families else []
        for _, members in groupby(sorted(alone, key=lambda s: s.width), lambda s: s.width):
            groups.append(self._blocks(list(members), stretches))
        for blocks, real in groups:
            queries = blocks[0]
            order[queries[real]] = offset + np.flatnonzero(real)
            offset += queries.size
            self._groups.append(Blocks(*(torch.as_tensor(b, device=keys.device) for b in blocks)))
        self._order = torch.as_tensor(order, device=keys.device)
        self._stretches = [(slice(*ends), torch.tensor(rows)) for ends, rows in stretches.items()]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        keys, values = self._keys[layer], self._values[layer]
        keys[self.new], values[self.new] = key, value
        if not self._stretches:
            outputs = [blocks.outputs(query, keys, values, scale) for blocks in self._groups]
            return torch.cat(outputs).index_select(0, self._order)
        outputs, totals = [], []
        for blocks in self._groups:
            *inputs, visible = blocks.gather(query, keys, values)
            mask = torch.where(visible, 0, -torch.inf).to(query.dtype)
            output, total = flash(*inputs, attn_mask=mask, scale=scale)
            outputs.append(blocks.as_rows(output))
            totals.append(blocks.as_rows(total[..., None])[..., 0])
        output, total = torch.cat(outputs)[self._order], torch.cat(totals)[self._order]
        for slots, rows in self._stretches:
            asking, seen, said = map(heads_first, (query[rows], keys[slots], values[slots]))
            merged = output[rows], total[rows]
            part = attend(asking, seen, said, scale, causal=False)
            merge(heads_first(merged[0]), heads_first(merged[1]), *part)
            output[rows], total[rows] = merged
        return output

    def _blocks(self, spans: list[Span], stretches: _Stretches) -> _Layout:
        starts = np.array([span.slots[span.start] - self.new.start for span in spans])
        lengths = np.array([span.end - span.start for span in spans])
        steps = np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        copied = []
        for span, first, length in zip(spans, starts.tolist(), lengths.tolist(), strict=True):
            rows = range(first, first + length)
            copied.append(self._to_copy(span.slots[: span.end], span.start, rows, stretches))
        keys, counts = _padded(copied, 0)
        visible = np.arange(keys.shape[1]) <= ((counts - lengths)[:, None] + steps)[:, :, None]
        return (starts[:, None] + steps, keys, visible), np.arange(lengths.max()) < lengths[:, None]

    def _sibling_blocks(self, families: list[list[Span]], stretches: _Stretches) -> _Layout:
        """A block's keys are the dialogue's, which all see, and then each reply's own."""
        queries = [[span.slots[span.start] - self.new.start for span in one] for one in families]
        copied, owners = [], []
        for family, rows in zip(families, queries, strict=True):
            given = family[0].given
            parts = [self._to_copy(family[0].slots[:given], given, rows, stretches)]
            parts += [span.slots[given : span.end] for span in family]
            copied.append(np.concatenate(parts))
            owners.append(np.arange(-1, _SIBLINGS).repeat([len(part) for part in parts]))
        owner = _padded(owners, _SIBLINGS)[0][:, None]
        visible = (owner == -1) | (owner == np.arange(_SIBLINGS)[:, None])
        real = np.ones((len(families), _SIBLINGS), dtype=bool)
        return (np.array(queries), _padded(copied, 0)[0], visible), real

    def _to_copy(
        self, slots: _Slots, earlier: int, rows: Sequence[int], stretches: _Stretches
    ) -> _Slots:
        """Notes that the rows see any long stretch among the `earlier` slots, and leaves it out."""
        if not self._keys.is_cpu or earlier < _LONG_STRETCH:
            return slots
        rest, long = _without_stretches(np.asarray(slots), earlier)
        for stretch in long:
            stretches[stretch] += rows
        return rest


def _families(spans: Sequence[Span]) -> tuple[list[list[Span]], list[Span]]:
    """Full sets of siblings that each add one token to a reply, and the other spans."""
    siblings: dict[int, list[Span]] = defaultdict(list)
    families, alone = [], []
    for span in spans:
        if span.width == 1 and _LONG_STRETCH <= span.given <= span.start:
            siblings[last := span.slots[span.given - 1]].append(span)
            if len(siblings[last]) == _SIBLINGS:
                families.append(siblings.pop(last))
        else:
            alone.append(span)
    return families, alone + [span for few in siblings.values() for span in few]


def _padded(rows: Sequence[_Slots], padding: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows as one array, and their lengths."""
    counts = np.array([len(row) for row in rows])
    array = np.full((len(rows), counts.max()), padding, dtype=np.int64)
    array[np.arange(array.shape[1]) < counts[:, None]] = np.concatenate(rows)
    return array, counts


def _without_stretches(slots: np.ndarray, earlier: int) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Takes the long stretches out of the first `earlier` slots, and gives their bounds."""
    edges = np.concatenate([[0], np.flatnonzero(np.diff(slots[:earlier]) != 1) + 1, [earlier]])
    lengths = np.diff(edges)
    long = lengths >= _LONG_STRETCH
    firsts = slots[edges[:-1][long]]
    bounds = list(zip(firsts.tolist(), (firsts + lengths[long]).tolist(), strict=True))
    return np.concatenate([slots[:earlier][~long.repeat(lengths)], slots[earlier:]]), bounds
