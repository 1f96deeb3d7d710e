"""The sentence encoder, fine-tuned to say which of a case's facts answers a question."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from diagtree.env.semantic.adapted import Adapted

NEVER = -1e4


class Matcher(Adapted):
    """It compares token by token, so a fact is encoded once whatever is asked about it."""

    weights = Path(__file__).with_name("matcher.safetensors")

    def __init__(self, encoder: Path) -> None:
        super().__init__(encoder)
        width = self.encoder.config.hidden_size
        self.importance = nn.Parameter(torch.zeros(width, 2))
        self.answerable = nn.Parameter(torch.zeros(width))
        self.mix = nn.Parameter(torch.tensor([0.6, 0.6, 0.4, -0.7, -0.2]))

    def forward(
        self, questions: Sequence[Tensor], facts: Sequence[Tensor], opening: Tensor | None
    ) -> Tensor:
        """For each question, the log-odds of each fact against there being none that answers."""
        (asked, asked_whole, is_asked), (told, told_whole, is_told) = map(
            _padded, [questions, facts]
        )
        of_whole, of_mean, of_best, bias, of_known = self.mix
        pairs = torch.einsum("qid,fjd->qfij", asked, told)
        nearest = pairs.masked_fill(~is_told[:, None], -1).amax(-1)
        importance = 5 * asked @ self.importance
        if opening is not None:  # a word that the doctor already knows says little
            known = (asked @ normalize(opening, dim=-1).T).amax(-1, keepdim=True).clamp(min=0)
            importance = importance + 10 * of_known * known**2
        importance = importance.masked_fill(~is_asked[..., None], NEVER)[:, None]
        mean = (nearest * importance[..., 0].softmax(-1)).sum(-1)
        best = (nearest * (6 * nearest + importance[..., 1]).softmax(-1)).sum(-1)
        alike = of_whole * asked_whole @ told_whole.T + of_mean * mean + of_best * best + bias
        odds: Tensor = 10 * alike + 3 * (asked_whole @ self.answerable)[:, None]
        return odds


def _padded(texts: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Of length 1: each token's vector, and each text's. Then which tokens are not padding."""
    tokens, lengths = pad_sequence(list(texts), batch_first=True), torch.tensor([*map(len, texts)])
    real = torch.arange(tokens.shape[1]) < lengths[:, None]
    return normalize(tokens, dim=-1), normalize(tokens.sum(1), dim=-1), real
