"""The actor's and the critic's losses. Each is a weighted sum, so batches simply add up."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from diagtree.rl.config import LossConfig

_MOST_IMPORTANCE = 2.0


@dataclass(frozen=True)
class PolicyTargets:
    """One entry for each reply token."""

    old_logprobs: Tensor
    reference_logprobs: Tensor
    advantages: Tensor
    policy_weights: Tensor
    kl_weights: Tensor
    sampler_logprobs: Tensor | None = None
    """Where the sampler may lag. `old_logprobs` are then the trainer's, as the round began."""

    def lagging(self, recent: Tensor) -> Self:
        return replace(self, old_logprobs=recent.detach(), sampler_logprobs=self.old_logprobs)


@dataclass(frozen=True)
class ValueTargets:
    """One entry for each state that is not terminal."""

    old_values: Tensor
    targets: Tensor
    weights: Tensor


def kl_estimate(logprobs: Tensor, reference_logprobs: Tensor) -> Tensor:
    gap = (reference_logprobs - logprobs).clamp(-20, 20)
    return (gap.exp() - gap - 1).clamp(max=10)


def policy_loss(logprobs: Tensor, targets: PolicyTargets, config: LossConfig) -> Tensor:
    """PPO's clipped objective with a dual clip, and the KL penalty.

    A lag is made up for by an importance weight, and the clip stays centred on the recent policy.
    """
    ratio = (logprobs - targets.old_logprobs).clamp(-20, 20).exp()
    advantages = targets.advantages
    clipped = ratio.clamp(1 - config.clip_low, 1 + config.clip_high)
    gain = torch.minimum(ratio * advantages, clipped * advantages)
    gain = torch.where(advantages < 0, torch.maximum(gain, config.dual_clip * advantages), gain)
    kl = kl_estimate(logprobs, targets.reference_logprobs)
    gain = config.policy * gain
    if targets.sampler_logprobs is not None:
        importance = (targets.old_logprobs - targets.sampler_logprobs).exp()
        gain = gain * importance.clamp(max=_MOST_IMPORTANCE)
    return (config.kl * targets.kl_weights * kl - targets.policy_weights * gain).sum()


def value_loss(values: Tensor, targets: ValueTargets, config: LossConfig) -> Tensor:
    old = targets.old_values
    clipped = values.clamp(old - config.value_clip, old + config.value_clip)
    errors = torch.maximum((values - targets.targets) ** 2, (clipped - targets.targets) ** 2)
    return 0.5 * (targets.weights * errors).sum()
