"""Signs that RL is not learning, each with the setting to change."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

WINDOW = 5
"""The rounds that are judged together."""
_CUT_SHORT, _UNREAD = 0.1, 0.2
_ENTROPY_LEFT, _LEAST_ENTROPY, _SOLVED = 0.05, 0.001, 0.9


class Vitals(NamedTuple):
    """Of a round."""

    accuracy: float
    entropy: float
    cut_short: float
    unread: float
    """These two are shares of the replies."""


def ailments(rounds: Sequence[Vitals]) -> Iterator[tuple[str, str]]:
    """Of the last few rounds: a name for each, and the warning."""
    first, last = (
        Vitals(*map(fmean, zip(*some, strict=True))) for some in (rounds[:WINDOW], rounds[-WINDOW:])
    )
    if last.cut_short > _CUT_SHORT:
        advice = "raise consult.reply_tokens or consult.context_tokens"
        yield "cut_short", f"{last.cut_short:.0%} of the replies ran out of tokens; {advice}"
    if last.unread > _UNREAD:
        advice = "raise sft.epochs, or show the format in consult.instructions"
        yield "unread", f"{last.unread:.0%} of the replies were malformed; {advice}"
    if not last.accuracy:
        advice = "raise sft.epochs, or check that judge accepts the right answers"
        yield "no_reward", f"no consultation earned the reward for a right answer; {advice}"
    if (
        last.entropy < max(_ENTROPY_LEFT * first.entropy, _LEAST_ENTROPY)
        and last.accuracy < _SOLVED
    ):
        advice = "raise loss.entropy or train.temperature, or lower train.actor_learning_rate"
        yield "entropy", f"entropy has collapsed to {last.entropy:.2g}; {advice}"
