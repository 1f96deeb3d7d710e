"""What the actor and the critic compute from a pack."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from diagtree.models.attention import hidden_states
from diagtree.training.packing import Pack


@dataclass(frozen=True)
class ReplyScores:
    """One entry for each reply token."""

    logprobs: Tensor
    entropy: Tensor | None


class Actor(nn.Module):
    def __init__(self, model: PreTrainedModel, temperature: float = 1.0) -> None:
        super().__init__()
        self.model = model
        self._temperature = temperature

    def forward(self, pack: Pack, *, entropy: bool = False) -> ReplyScores:
        hidden = hidden_states(self.model, pack.tokens, pack.positions, pack.plan)
        logits = self.model.lm_head(hidden.index_select(0, pack.parents[pack.reply_places]))
        logprobs = (logits / self._temperature).log_softmax(-1)
        return ReplyScores(
            logprobs.gather(-1, pack.tokens[pack.reply_places, None])[:, 0],
            -(logprobs.exp() * logprobs).sum(-1) if entropy else None,
        )


class Critic(nn.Module):
    def __init__(self, model: PreTrainedModel, value_tokens: int) -> None:
        super().__init__()
        self.model = model
        self._value_tokens = value_tokens

    def forward(self, pack: Pack) -> Tensor:
        """Each state's value: the head's mean over the last tokens of its dialogue."""
        hidden = hidden_states(self.model, pack.tokens, pack.positions, pack.plan)
        scores: Tensor = self.model.score(hidden)[:, 0]
        columns = [pack.state_places]
        for _ in range(self._value_tokens - 1):
            columns.append(torch.where(columns[-1] < 0, -1, pack.parents[columns[-1]]))
        window = torch.stack(columns, dim=1)
        real = window >= 0
        picked = scores.index_select(0, window.clamp(min=0).flatten()).view_as(window)
        return (picked * real).sum(1) / real.sum(1)
