"""A round's update of the actor and the critic, on packed trees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Literal

import torch
from torch import Tensor, nn

from diagtree.config import AtpoConfig, TrainStage
from diagtree.errors import SyncError
from diagtree.models.loading import device, load_language_model, load_value_model
from diagtree.rl.credit import Weights, loss_weights
from diagtree.rl.losses import PolicyTargets, ValueTargets, kl_estimate, policy_loss, value_loss
from diagtree.rl.tree import Node, Tree, known
from diagtree.training.heads import Actor, Critic
from diagtree.training.learner import Learner
from diagtree.training.packing import Pack, group_by_paths, pack_batches


@dataclass(frozen=True)
class Batch:
    pack: Pack
    policy: PolicyTargets
    value: ValueTargets | None
    entropy: Tensor
    logprob_gap: Tensor
    """For each reply token, between the sampler and the trainer."""


@dataclass(frozen=True)
class UpdateSummary:
    entropy: float
    kl: float
    logprob_gap: float
    critic_loss: float
    actor_steps: int


class Updater:
    """The actor, its reference and any critic, all starting from the SFT model."""

    def __init__(self, model: Path, config: TrainStage) -> None:
        temperature = config.train.temperature
        self.actor = Actor(load_language_model(model), temperature)
        self._reference = Actor(load_language_model(model), temperature)
        self._actor_learner = Learner(self.actor, config.trainer)
        self.critic: Critic | None = None
        self._visits_at: Literal["state", "child"] = "child"
        if isinstance(config.algorithm, AtpoConfig):
            value_model = load_value_model(model, config.train.critic_start)
            self.critic = Critic(value_model, config.algorithm.value_tokens)
            self._critic_learner = Learner(self.critic, config.trainer)
            self._visits_at = config.algorithm.visits_at
        self._config = config

    def update(self, trees: Sequence[Tree], actor_rate: float) -> UpdateSummary:
        """One pass over trees that have their credit. Nothing changes if the sampler was stale.

        At a learning rate of 0, the actor is left alone.
        """
        train = self._config.train
        steps = [self.batches(group) for group in group_by_paths(trees, train.paths_per_step)]
        batches = [batch for step in steps for batch in step]
        gap = float(torch.cat([batch.logprob_gap for batch in batches]).max())
        if not gap <= train.logprob_tolerance:
            raise SyncError(
                f"the sampler's and the trainer's log-probs differ by up to {gap:.3g} nats, more "
                f"than train.logprob_tolerance={train.logprob_tolerance}: the engine is not "
                "sampling from the model that is being trained"
            )
        critic_losses = []
        for step in steps:
            if self.critic:
                critic_losses.append(
                    self._critic_learner.step(step, self.critic_loss, train.critic_learning_rate)
                )
            if actor_rate:
                self._actor_learner.step(step, self.actor_loss, actor_rate)
        kl = [kl_estimate(b.policy.old_logprobs, b.policy.reference_logprobs) for b in batches]
        return UpdateSummary(
            entropy=float(torch.cat([batch.entropy for batch in batches]).mean()),
            kl=float(torch.cat(kl).mean()),
            logprob_gap=gap,
            critic_loss=fmean(critic_losses or [0.0]),
            actor_steps=len(steps) if actor_rate else 0,
        )

    def batches(self, trees: Sequence[Tree]) -> list[Batch]:
        """The batches of one optimiser step."""
        weights = loss_weights(trees, self._visits_at)
        packs = pack_batches(trees, self._config.trainer.batch_tokens, device())
        return [self._batch(pack, weights) for pack in packs]

    def actor_loss(self, actor: nn.Module, batch: Batch) -> Tensor:
        return policy_loss(actor(batch.pack).logprobs, batch.policy, self._config.loss)

    def critic_loss(self, critic: nn.Module, batch: Batch) -> Tensor:
        assert batch.value
        return value_loss(critic(batch.pack), batch.value, self._config.loss)

    @torch.no_grad()
    def _batch(self, pack: Pack, weights: Mapping[Node, Weights]) -> Batch:
        scores = self.actor(pack, entropy=True)
        sampled = scores.logprobs.new_tensor([p for node in pack.replies for p in node.logprobs])
        policy = PolicyTargets(
            old_logprobs=scores.logprobs,
            reference_logprobs=self._reference(pack).logprobs,
            advantages=pack.per_reply_token(lambda node: known(node.advantage)),
            policy_weights=pack.per_reply_token(lambda node: weights[node].policy),
            kl_weights=pack.per_reply_token(lambda node: weights[node].kl),
        )
        value = None
        if self.critic:
            value = ValueTargets(
                old_values=pack.per_state(lambda node: known(node.value)),
                targets=pack.per_state(lambda node: known(node.target)),
                weights=pack.per_state(lambda node: weights[node].value),
            )
        return Batch(pack, policy, value, scores.entropy, (sampled - scores.logprobs).abs())
