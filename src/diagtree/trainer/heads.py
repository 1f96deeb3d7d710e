"""What the actor and the critic compute from a pack. Their results are fp32 in any precision."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel

from diagtree.models.attention import computing_in, hidden_states
from diagtree.trainer.packing import Pack

LOGITS_AT_ONCE = 2**25


class ReplyScores(NamedTuple):
    """One entry for each reply token. ZeRO-3 finds tensors in a tuple, but not in a dataclass."""

    logprobs: Tensor
    entropy: Tensor
    """Zeros, unless it was asked for."""


class Actor(nn.Module):
    def __init__(
        self, model: PreTrainedModel, temperature: float = 1.0, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        self.model = model
        self._temperature, self._dtype = temperature, dtype

    def forward(self, pack: Pack, *, entropy: bool = False) -> ReplyScores:
        """Logits are made only where a reply token is predicted, a chunk at a time. Those of all
        but the last chunk are made again for the backward pass, rather than kept."""
        hidden = hidden_states(self.model, pack.tokens, pack.positions, pack.plan, self._dtype)
        rows = max(LOGITS_AT_ONCE // self.model.config.vocab_size, 1)
        before = hidden.index_select(0, pack.parents[pack.reply_places]).split(rows)
        *earlier, last = zip(before, pack.tokens[pack.reply_places].split(rows), strict=True)
        score = partial(self._score, entropy=entropy)
        scores = [checkpoint(score, *chunk, use_reentrant=False) for chunk in earlier]
        return ReplyScores(*map(torch.cat, zip(*scores, score(*last), strict=True)))

    def _score(self, hidden: Tensor, tokens: Tensor, *, entropy: bool) -> tuple[Tensor, Tensor]:
        with computing_in(self._dtype, hidden.device):
            # Past ZeRO-3's hooks, which need each rank to make the same number of calls.
            logits = self.model.lm_head.forward(hidden)
        if self._temperature != 1:
            logits = logits.float() / self._temperature
        logprobs = logits.log_softmax(-1, dtype=torch.float32)
        chosen = logprobs.gather(-1, tokens[:, None])[:, 0]
        if not entropy:
            return chosen, torch.zeros_like(chosen)
        every = logprobs.detach()
        return chosen, -every.softmax(-1).mul_(every).sum(-1)


class Critic(nn.Module):
    def __init__(
        self, model: PreTrainedModel, value_tokens: int, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        self.model = model
        self._value_tokens, self._dtype = value_tokens, dtype

    def forward(self, pack: Pack, *, per_token: bool = False) -> Tensor:
        """Each state's value: the head's mean over the last tokens of its dialogue. Or the head
        before each reply token."""
        hidden = hidden_states(self.model, pack.tokens, pack.positions, pack.plan, self._dtype)
        scores: Tensor = self.model.score(hidden.float())[:, 0]
        if per_token:
            return scores.index_select(0, pack.parents[pack.reply_places])
        columns = [pack.state_places]
        for _ in range(self._value_tokens - 1):
            columns.append(torch.where(columns[-1] < 0, -1, pack.parents[columns[-1]]))
        window = torch.stack(columns, dim=1)
        real = window >= 0
        picked = scores.index_select(0, window.clamp(min=0).flatten()).view_as(window)
        return (picked * real).sum(1) / real.sum(1)
