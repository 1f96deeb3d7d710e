"""Supervised fine-tuning on the doctor's replies."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from torch import Tensor, nn
from transformers import PreTrainedModel

from diagtree.config import SftStage
from diagtree.consult.chat import ChatCodec
from diagtree.consult.dialogues import Dialogue
from diagtree.errors import InputError
from diagtree.progress import notify, progress_bar
from diagtree.rl.tree import Node, Tree
from diagtree.seeds import derive_seed
from diagtree.training.heads import Actor
from diagtree.training.learner import Learner
from diagtree.training.packing import Pack, pack_batches, tree_tokens

WARMUP_SHARE = 0.05
MAX_REPORTS = 100


@dataclass(frozen=True)
class SftReport:
    step: int
    loss: float
    """The mean since the last report."""
    learning_rate: float


def as_chain(dialogue: Dialogue, codec: ChatCodec, context_tokens: int) -> Tree:
    """The dialogue in the very tokens that a consultation would give it."""
    opening, rest = dialogue.messages[:2], [m["content"] for m in dialogue.messages[2:]]
    node = root = Node(observation_tokens=codec.encode_prompt(opening))
    for reply, observation in zip(rest[::2], [*rest[1::2], None], strict=True):
        child = Node(reply_tokens=codec.encode_reply(reply), terminal=observation is None)
        if observation is not None:
            child.observation_tokens = codec.encode_observation(observation, child.reply_tokens)
        node.children.append(child)
        node = child
    chain = Tree(dialogue.origin, root)
    if (length := tree_tokens(chain)) > context_tokens:
        raise InputError(
            f"{dialogue.origin}: its dialogue has {length} tokens, "
            f"more than consult.context_tokens={context_tokens}"
        )
    return chain


def fine_tune(
    model: PreTrainedModel, chains: Sequence[Tree], config: SftStage
) -> Iterator[SftReport]:
    """Trains `model` in place, reporting at intervals and at the end."""
    sft = config.sft
    _warn_of_long_replies(chains, config.consult.reply_tokens)
    rng = random.Random(derive_seed(config.seed, "sft"))
    order = [chain for _ in range(sft.epochs) for chain in rng.sample(chains, len(chains))]
    steps = [order[at : at + sft.batch_size] for at in range(0, len(order), sft.batch_size)]
    learner = Learner(Actor(model), config.trainer)
    losses = []
    with progress_bar("sft", len(steps), "step") as bar:
        for done, step in enumerate(steps):
            packs = pack_batches(step, config.trainer.batch_tokens, model.device)
            weights = [
                pack.per_reply_token(lambda node: sft.answer_weight if node.terminal else 1.0)
                for pack in packs
            ]
            total = sum(float(part.sum()) for part in weights)
            batches = [(pack, part / total) for pack, part in zip(packs, weights, strict=True)]
            ramp = min((done + 1) / (WARMUP_SHARE * len(steps)), 1 - done / len(steps))
            losses.append(learner.step(batches, _loss, sft.learning_rate * ramp))
            bar.update()
            if len(losses) * MAX_REPORTS >= len(steps) or done + 1 == len(steps):
                bar.set_postfix(loss=fmean(losses), refresh=False)
                yield SftReport(done + 1, fmean(losses), sft.learning_rate * ramp)
                losses.clear()


def _warn_of_long_replies(chains: Sequence[Tree], limit: int) -> None:
    longest = [max(len(node.reply_tokens) for node in chain.nodes()) for chain in chains]
    if too_long := sum(length > limit for length in longest):
        notify(
            f"warning: {too_long} of {len(chains)} dialogues teach a reply that would be cut off "
            f"and count as unanswered; consult.reply_tokens={max(longest)} would fit them all"
        )


def _loss(actor: nn.Module, batch: tuple[Pack, Tensor]) -> Tensor:
    pack, weights = batch
    logprobs: Tensor = actor(pack).logprobs
    return -(weights * logprobs).sum()
