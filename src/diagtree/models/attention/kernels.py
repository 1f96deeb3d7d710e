"""One attention call on a CPU, with its log-sum-exps, on [1, heads, tokens, head size].

A causal call's first queries are its keys' own tokens, and any further queries see every key. Large
calls in fp32 are written out as oneDNN products; torch's flash kernel multiplies through MKL.
"""

from collections.abc import Iterator
from math import e, log2

import torch
from torch import Tensor

from diagtree.models.cpu_operators import AVAILABLE, flash, flash_backward, product

_LARGE = 384  # keys and queries
_SCORES_AT_ONCE = 2**21
_CAUSAL_QUERIES = 128
_BITS = log2(e)  # exp is MKL's too, and exp2 is not


def heads_first(rows: Tensor) -> Tensor:
    return rows.transpose(0, 1)[None]


def merge(output: Tensor, total: Tensor, part: Tensor, part_total: Tensor) -> None:
    """Adds attention over more keys, in place. A total is the log-sum-exp of the scores."""
    output.lerp_(part.to(output.dtype), (part_total - total).sigmoid_()[..., None].to(output.dtype))
    torch.logaddexp(total, part_total, out=total)


def attend(
    query: Tensor, key: Tensor, value: Tensor, scale: float, *, causal: bool
) -> tuple[Tensor, Tensor]:
    """The output and its totals."""
    if not _is_large(query, key):
        output, total = flash(query, key, value, is_causal=causal, scale=scale)
        return output, total
    output, total = torch.empty_like(query), query.new_empty(query.shape[:-1])
    for queries, keys, scores in _scores(query, key, scale, causal):
        chances = scores.softmax(-1)
        output[queries] = product(chances, value[keys].T.contiguous())
        total[queries] = scores.amax(-1) - chances.amax(-1).log()
    return output, total


def causal_gradients(
    upstream: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    total: Tensor,
    scale: float,
) -> tuple[Tensor, ...]:
    """Of the queries, keys and values. If `output` and `total` were merged from several calls,
    these are this call's exact share."""
    if not _is_large(query, key):
        given = upstream, query, key, value, output, total
        return tuple(flash_backward(*given, dropout_p=0.0, is_causal=True, scale=scale))
    d_query, d_key, d_value = map(torch.zeros_like, (query, key, value))
    for queries, keys, scores in _scores(query, key, scale * _BITS, causal=True):
        chances, above = scores.sub_(_BITS * total[queries][..., None]).exp2_(), upstream[queries]
        expected = (above * output[queries]).sum(-1, keepdim=True)
        d_scores = product(above, value[keys].contiguous()).sub_(expected).mul_(chances)
        d_query[queries] = product(d_scores, (scale * key[keys]).T.contiguous())
        d_key[keys] += scale * _summed_over_queries(d_scores, query[queries])
        d_value[keys] += _summed_over_queries(chances, above)
    return d_query, d_key, d_value


def _is_large(query: Tensor, key: Tensor) -> bool:
    return (
        AVAILABLE and query.dtype == torch.float32 and min(query.shape[2], key.shape[2]) >= _LARGE
    )


Index = tuple[int, int | slice, slice]


def _scores(
    query: Tensor, key: Tensor, scale: float, causal: bool
) -> Iterator[tuple[Index, Index, Tensor]]:
    """A chunk at a time: its queries, its keys, and [query heads, queries, keys]."""
    (_, heads, length, _), (_, key_heads, count, _) = query.shape, key.shape
    group, own = heads // key_heads, count if causal else 0
    step = max(_SCORES_AT_ONCE // (group * count), _CAUSAL_QUERIES)
    starts = [*range(0, own, _CAUSAL_QUERIES), *range(own, length, step)]
    future = torch.full((_CAUSAL_QUERIES, _CAUSAL_QUERIES), -torch.inf).triu(1)
    for head in range(key_heads):
        scaled = (scale * key[0, head]).contiguous()
        for start, stop in zip(starts, [*starts[1:], length], strict=True):
            queries = 0, slice(head * group, (head + 1) * group), slice(start, stop)
            seen = slice(stop if start < own else count)
            scores = product(query[queries], scaled[seen])
            if start < own:
                scores[..., start:] += future[: stop - start, : stop - start]
            yield queries, (0, head, seen), scores


def _summed_over_queries(scores: Tensor, rows: Tensor) -> Tensor:
    return product(rows.flatten(0, 1).T, scores.flatten(0, 1).T).T
