"""A round's update of the actor and the critic, on packed trees.

Each model makes one pass over each token. The old log-probs are the sampler's own, and the first
optimiser step, whose weights are still those that were sampled from, checks them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor, nn

from diagtree.config import TrainStage
from diagtree.models.attention.choice import fastest_planner
from diagtree.models.loading import load_tokenizer, save_model
from diagtree.rl.credit import Weights
from diagtree.rl.factory import make_algorithm
from diagtree.rl.lessons import prepare_lesson
from diagtree.rl.losses import PolicyTargets, ValueTargets, kl_estimate, policy_loss, value_loss
from diagtree.rl.tree import Node, Tree, known
from diagtree.trainer import ranks
from diagtree.trainer.checkpoints import Learners
from diagtree.trainer.heads import Actor
from diagtree.trainer.networks import Networks
from diagtree.trainer.optimizer import Learner
from diagtree.trainer.packing import Pack, group_by_paths, pack_batches
from diagtree.utils.errors import SyncError
from diagtree.utils.files import note_absence

# In tokens times weights. Below it, the critic is quicker on the actor's packs than on its own.
_WORTH_PACKING_AGAIN = 10**9


@dataclass(frozen=True)
class Batch:
    pack: Pack
    weights: Mapping[Node, Weights]


@dataclass
class Tally:
    """Sums over the reply tokens that the actor has scored."""

    tokens: int = 0
    entropy: float = 0.0
    kl: float = 0.0
    logprob_gap: float = 0.0
    """The largest."""


@dataclass(frozen=True)
class UpdateSummary:
    entropy: float
    kl: float
    logprob_gap: float
    critic_loss: float
    actor_steps: int


class Updater(Networks):
    """Trains the networks. Among several ranks, each is given all the trees and takes its share."""

    def __init__(self, model: Path, config: TrainStage) -> None:
        super().__init__(model, config, to_train=True)
        self._per_token = config.values_each_token
        # Each is sharded before the next is loaded: whole, they might not fit together.
        self._learners = {name: Learner(one, config.trainer) for name, one in self.named()}
        self._size: int = self.base.num_parameters()
        self.planner = fastest_planner(self.base, self.dtype)
        self.reference = Actor(self.base, config.train.temperature, self.dtype)
        self.algorithm = make_algorithm(config)

    def update(self, trees: Sequence[Tree], actor_rate: float) -> UpdateSummary:
        """One pass over trees that have their credit. Nothing changes if the sampler was stale.

        At a learning rate of 0, the actor is only checked against the sampler.
        """
        train, tally = self._config.train, Tally()
        critic_losses, actor_steps = [], 0
        for place, group in enumerate(group_by_paths(trees, train.paths_per_step)):
            batches = self.batches(group)
            actor_loss = partial(self.actor_loss, tally=tally, on_policy=place == 0)
            if actor_rate:
                self._learners["actor"].step(batches, actor_loss, actor_rate)
                actor_steps += 1
            elif place == 0:
                self._learners["actor"].look(batches, actor_loss)
            if self.critic:
                if not self._per_token and self._last_replies_cost(group) > _WORTH_PACKING_AGAIN:
                    batches = self.batches(group, states_only=True)
                rate = train.critic_learning_rate
                critic_losses.append(self._learners["critic"].step(batches, self.critic_loss, rate))
        tokens = sum(ranks.from_each(tally.tokens))
        return UpdateSummary(
            entropy=sum(ranks.from_each(tally.entropy)) / tokens,
            kl=sum(ranks.from_each(tally.kl)) / tokens,
            logprob_gap=max(ranks.from_each(tally.logprob_gap)),
            critic_loss=fmean(critic_losses or [0.0]),
            actor_steps=actor_steps,
        )

    def weights(self) -> Learners:
        return {name: learner.weights() for name, learner in self._learners.items()}

    def state(self) -> Learners:
        return {name: learner.state() for name, learner in self._learners.items()}

    def restore(self, state: Learners) -> None:
        for name, learner in self._learners.items():
            learner.restore(state[name])

    def export(self, folder: Path) -> None:
        """Rank 0 writes `model` and `critic` there, as plain Hugging Face folders."""
        tokenizer, folders = load_tokenizer(self._folder), {"actor": "model", "critic": "critic"}
        for name, network in self.named():
            gathered = self._learners[name].gathered()
            if ranks.own() == 0:
                save_model(network.model, tokenizer, folder / folders[name], gathered)
        if not self.critic and ranks.own() == 0:
            note_absence(folder / "critic", "This algorithm has no critic.")

    def batches(self, trees: Sequence[Tree], *, states_only: bool = False) -> list[Batch]:
        """This rank's batches in one optimiser step."""
        lesson = prepare_lesson(trees, self.algorithm)
        size, device = self._config.trainer.batch_tokens, self.actor.model.device
        packs = pack_batches(
            lesson.trees, size, device, self.planner, states_only=states_only, share=ranks.own_share
        )
        return [Batch(pack, lesson.weights) for pack in packs]

    def actor_loss(self, actor: nn.Module, batch: Batch, tally: Tally, on_policy: bool) -> Tensor:
        pack, weights = batch.pack, batch.weights
        with torch.no_grad():
            reference = self.reference(pack).logprobs
        scores = actor(pack, entropy=True)
        targets = PolicyTargets(
            old_logprobs=pack.joined(lambda node: node.logprobs),
            reference_logprobs=reference,
            advantages=pack.joined(Node.advantage_of_each_token),
            policy_weights=pack.per_reply_token(lambda node: weights[node].policy),
            kl_weights=pack.per_reply_token(lambda node: weights[node].kl),
        )
        logprobs = scores.logprobs.detach()
        tally.tokens += len(logprobs)
        tally.entropy += float(scores.entropy.detach().sum())
        tally.kl += float(kl_estimate(logprobs, reference).sum())
        if on_policy:
            gaps = (logprobs - targets.old_logprobs).abs()
            self._check_sampler(gaps)
            tally.logprob_gap = max(tally.logprob_gap, float(gaps.max()))
        return policy_loss(scores.logprobs, targets, self._config.loss)

    def critic_loss(self, critic: nn.Module, batch: Batch) -> Tensor:
        """The critic learns what the policy's belief, if that is used, leaves unexplained."""
        pack = batch.pack
        if self._per_token:
            targets = ValueTargets(
                old_values=pack.joined(lambda node: node.token_values),
                targets=pack.joined(lambda node: node.token_targets),
                weights=pack.per_reply_token(lambda node: batch.weights[node].kl),
            )
        else:
            targets = ValueTargets(
                old_values=pack.per_state(lambda node: known(node.value) - node.belief),
                targets=pack.per_state(lambda node: known(node.target) - node.belief),
                weights=pack.per_state(lambda node: batch.weights[node].value),
            )
        return value_loss(critic(pack, per_token=self._per_token), targets, self._config.loss)

    def _last_replies_cost(self, trees: Sequence[Tree]) -> int:
        last = (node for tree in trees for node in tree.nodes() if node.terminal)
        return self._size * sum(len(node.reply_tokens) for node in last)

    def _check_sampler(self, gaps: Tensor) -> None:
        """In bf16 rounding alone puts single tokens far apart, so the mean is what counts."""
        if self.dtype == torch.float32:
            gap, measure, setting = gaps.max(), "up to", "logprob_tolerance"
        else:
            gap, measure, setting = gaps.mean(), "a mean of", "bf16_logprob_tolerance"
        if not gap <= (tolerance := getattr(self._config.train, setting)):
            raise SyncError(
                f"the sampler's and the trainer's log-probs differ by {measure} {gap:.3g} nats, "
                f"more than train.{setting}={tolerance}: the engine is not sampling from the model "
                "that is being trained"
            )
