"""The trainer side of RL: a round's update of the actor and the critic, on packed trees.

Each model makes one pass over each token. The old log-probs are the sampler's own, and the first
optimiser step, whose weights are still those that were sampled from, checks them.
"""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from diagtree.models.attention.choice import fastest_planner
from diagtree.models.loading import device, load_tokenizer
from diagtree.models.saving import plain_pieces, save_model
from diagtree.rl.algorithm import Algorithm
from diagtree.rl.credit import LossWeights, as_trained_on
from diagtree.rl.losses import PolicyTargets, ValueTargets, kl_estimate, policy_loss, value_loss
from diagtree.rl.tree import Node, Tree, known
from diagtree.trainer import ranks
from diagtree.trainer.config import PolicyConfig
from diagtree.trainer.networks import Actor, Networks, ReplyScores, Weights
from diagtree.trainer.optimizer import Optimizer
from diagtree.trainer.packing import Pack, group_by_paths, pack_batches
from diagtree.utils.errors import SyncError
from diagtree.utils.files import note_absence

# In tokens times weights. Below it, the critic is quicker on the actor's packs than on its own.
_WORTH_PACKING_AGAIN = 10**9
EXPORTED = {"actor": "model", "critic": "critic"}

Weighting = Mapping[Node, LossWeights]
Step = tuple[list[Pack], Weighting]


@dataclass(frozen=True)
class UpdateSummary:
    entropy: float
    kl: float
    logprob_gap: float
    critic_loss: float
    actor_steps: int


@dataclass
class Tally:
    """Sums over the reply tokens that the actor has scored."""

    tokens: int = 0
    entropy: float = 0.0
    kl: float = 0.0
    kl_tokens: int = 0
    logprob_gap: float = 0.0
    """The largest."""
    gap_sum: float = 0.0
    gap_tokens: int = 0
    """Those that the trainer's present weights should have sampled."""


class PolicyTrainer:
    """Among several ranks, each is given all the trees and takes its share."""

    def __init__(self, model: Path, config: PolicyConfig) -> None:
        self._folder, self._config = model, config
        self.networks = networks = Networks(model, config, to_train=True)
        # Each is sharded before the next is loaded: whole, they might not fit together.
        self.optimizers = {name: Optimizer(one, config.trainer) for name, one in networks.named()}
        self._size: int = networks.base.num_parameters()
        self.planner = fastest_planner(networks.base, networks.dtype)
        self.reference = Actor(networks.base, config.train.temperature, networks.dtype)

    def update(self, trees: Sequence[Tree], algorithm: Algorithm, rate: float) -> UpdateSummary:
        """One pass over trees that have their credit. Nothing changes if the sampler was stale.

        `rate` is the actor's learning rate. At 0, the actor is only checked against the sampler.
        """
        config, actor, tally = self._config, self.optimizers["actor"], Tally()
        critic_losses, steps_before = [], actor.steps
        groups = list(group_by_paths(trees, config.train.paths_per_step))
        steps: Iterable[Step] = (self.pack(group, algorithm) for group in groups)
        check = partial(self._check_sampler, tally, trees[0].version)
        proximal: dict[int, Tensor] = {}
        if config.train.max_staleness and rate:
            proximal = self._score_ahead((steps := list(steps))[1:])
        for place, (group, (packs, weights)) in enumerate(zip(groups, steps, strict=True)):
            if rate:
                states = sum(not node.terminal for tree in group for node in tree.nodes())
                with actor.step(rate, len(packs), None if place else check):
                    for pack in packs:
                        scores, targets = self.score(pack, weights, tally, is_first=not place)
                        if config.train.max_staleness:
                            targets = targets.lagging(proximal.get(id(pack), scores.logprobs))
                        actor.backward(self._actor_loss(scores, targets, states))
            elif place == 0:
                with torch.no_grad():
                    self.score(packs[0], weights, tally) if packs else actor.idle_pass()
                check()
            if critic := self.optimizers.get("critic"):
                if self._is_worth_packing_again(group):
                    packs, weights = self.pack(group, algorithm, states_only=True)
                with critic.step(config.train.critic_learning_rate, len(packs)):
                    for pack in packs:
                        critic.backward(value_loss(*self.estimate(pack, weights), config.loss))
                critic_losses.append(critic.loss)
        tokens = sum(ranks.from_each(tally.tokens))
        return UpdateSummary(
            entropy=sum(ranks.from_each(tally.entropy)) / tokens,
            kl=sum(ranks.from_each(tally.kl)) / sum(ranks.from_each(tally.kl_tokens)),
            logprob_gap=max(ranks.from_each(tally.logprob_gap)),
            critic_loss=fmean(critic_losses or [0.0]),
            actor_steps=actor.steps - steps_before,
        )

    def weights(self) -> Weights:
        return Weights(self.optimizers["actor"].steps, self.networks)

    def save(self, folder: Path) -> None:
        for name, optimizer in self.optimizers.items():
            optimizer.save(folder, name)

    def restore(self, folder: Path) -> None:
        for name, optimizer in self.optimizers.items():
            optimizer.restore(folder, name)

    def export(self, folder: Path) -> None:
        """Rank 0 writes `model` and `critic` there, as plain Hugging Face folders."""
        tokenizer = load_tokenizer(self._folder)
        for name, network in self.networks.named():
            optimizer = self.optimizers[name]
            gather = optimizer.gather if optimizer.holds_only_shards else None
            if ranks.own() == 0:
                save_model(network.model, tokenizer, folder / EXPORTED[name], gather)
            elif gather:
                deque(plain_pieces(network.model, gather), maxlen=0)  # its part in each gathering
        if not self.networks.critic and ranks.own() == 0:
            note_absence(folder / "critic", "This algorithm has no critic.")

    def pack(
        self, trees: Sequence[Tree], algorithm: Algorithm, *, states_only: bool = False
    ) -> Step:
        """This rank's share of one optimiser step."""
        trained_on, size = list(map(as_trained_on, trees)), self._config.trainer.batch_tokens
        packs = pack_batches(
            trained_on, size, device(), self.planner, states_only=states_only, share=ranks.own_share
        )
        return packs, algorithm.weights(trained_on)

    def score(
        self, pack: Pack, weights: Weighting, tally: Tally, *, is_first: bool = True
    ) -> tuple[ReplyScores, PolicyTargets]:
        """The actor's scores. In a round's first step, it tallies their gaps from the sampler's.

        Without a KL penalty, the KL is only measured, on a round's first pack."""
        loss, reference = self._config.loss, None
        if loss.kl or not tally.kl_tokens:
            with torch.no_grad():
                reference = self.reference(pack).logprobs
        scores = self.optimizers["actor"].engine(pack, entropy=True, bonus=loss.entropy > 0)
        logprobs = scores.logprobs.detach()
        targets = PolicyTargets(
            old_logprobs=pack.joined(lambda node: node.logprobs),
            reference_logprobs=logprobs if reference is None else reference,
            advantages=pack.joined(Node.advantage_of_each_token),
            policy_weights=pack.per_reply_token(lambda node: weights[node].policy),
            kl_weights=pack.per_reply_token(lambda node: weights[node].kl),
        )
        tally.tokens += len(logprobs)
        tally.entropy += float(scores.entropy.detach().sum())
        if reference is not None:
            tally.kl += float(kl_estimate(logprobs, reference).sum())
            tally.kl_tokens += len(logprobs)
        if is_first:
            gaps = (logprobs - targets.old_logprobs).abs().nan_to_num(torch.inf)
            current = None, self.optimizers["actor"].steps
            checked = pack.per_reply_token(lambda node: node.version in current).bool()
            gaps = gaps.masked_fill(~checked, 0)
            tally.gap_sum += float(gaps.sum())
            tally.gap_tokens += int(checked.sum())
            tally.logprob_gap = max(tally.logprob_gap, float(gaps.max()))
        return scores, targets

    def estimate(self, pack: Pack, weights: Weighting) -> tuple[Tensor, ValueTargets]:
        """The critic's values. It learns what the policy's belief, if used, leaves unexplained."""
        if self._config.values_each_token:
            targets = ValueTargets(
                old_values=pack.joined(lambda node: node.token_values),
                targets=pack.joined(lambda node: node.token_targets),
                weights=pack.per_reply_token(lambda node: weights[node].kl),
            )
        else:
            targets = ValueTargets(
                old_values=pack.per_state(lambda node: known(node.value) - node.belief),
                targets=pack.per_state(lambda node: known(node.target) - node.belief),
                weights=pack.per_state(lambda node: weights[node].value),
            )
        critic = self.optimizers["critic"].engine
        return critic(pack, per_token=self._config.values_each_token), targets

    def _actor_loss(self, scores: ReplyScores, targets: PolicyTargets, states: int) -> Tensor:
        bonus = self._config.loss.entropy * (targets.policy_weights * scores.entropy).sum()
        loss = policy_loss(scores.logprobs, targets, self._config.loss)
        return loss - bonus - scores.taught / states

    @torch.no_grad()
    def _score_ahead(self, steps: Sequence[Step]) -> dict[int, Tensor]:
        """By the id of each pack, its log-probs before any of the round's steps."""
        actor, packs = self.optimizers["actor"], [pack for some, _ in steps for pack in some]
        most = int(max(ranks.from_each(len(packs))))
        logprobs = {id(pack): actor.engine(pack).logprobs for pack in packs}
        for _ in range(most - len(packs)):
            actor.idle_pass()
        return logprobs

    def _is_worth_packing_again(self, trees: Sequence[Tree]) -> bool:
        """A critic of states has no use for each path's last reply."""
        last = (node for tree in trees for node in tree.nodes() if node.terminal)
        spared = self._size * sum(len(node.reply_tokens) for node in last)
        return spared > _WORTH_PACKING_AGAIN and not self._config.values_each_token

    def _check_sampler(self, tally: Tally, version: int) -> None:
        """In bf16 rounding alone puts single tokens far apart, so what counts is the mean over the
        whole step, on all ranks."""
        if self.networks.dtype == torch.float32:
            gap, measure = max(ranks.from_each(tally.logprob_gap)), "up to"
            setting = "logprob_tolerance"
        else:
            tokens = max(sum(ranks.from_each(tally.gap_tokens)), 1)
            gap = sum(ranks.from_each(tally.gap_sum)) / tokens
            measure, setting = "a mean of", "bf16_logprob_tolerance"
        if not gap <= (tolerance := getattr(self._config.train, setting)):
            raise SyncError(
                f"the sampler's and the trainer's log-probs differ by {measure} {gap:.3g} nats, "
                f"more than train.{setting}={tolerance}: the engine is not sampling from the model "
                f"that is being trained (it was given version {version} of the weights, and the "
                f"trainer has version {self.optimizers['actor'].steps})"
            )
