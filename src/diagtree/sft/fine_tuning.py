"""Supervised fine-tuning on the doctor's replies."""

from collections.abc import Iterator, Sequence

from transformers import PreTrainedModel

from diagtree.config import SftStage
from diagtree.env.codec import ChatCodec
from diagtree.rl.tree import Node, Tree
from diagtree.sft.dialogues import Dialogue
from diagtree.trainer.checkpoints import Checkpoints
from diagtree.trainer.supervised import FitReport, fit
from diagtree.utils.errors import InputError
from diagtree.utils.terminal import notify


def as_chain(dialogue: Dialogue, codec: ChatCodec, context_tokens: int) -> Tree:
    """The dialogue in the very tokens that a consultation would give it.

    One that is too long is cut after a reply, so that it ends on a node that is not terminal.
    """
    opening, rest = dialogue.messages[:2], [m["content"] for m in dialogue.messages[2:]]
    node = root = Node(observation_tokens=codec.encode_prompt(opening))
    length = len(root.observation_tokens)
    for reply, observation in zip(rest[::2], [*rest[1::2], None], strict=True):
        child = Node(reply_tokens=codec.encode_reply(reply), terminal=observation is None)
        if (length := length + len(child.reply_tokens)) > context_tokens:
            if node is root:
                raise InputError(
                    f"{dialogue.origin}: its prompt and first reply have {length} tokens, "
                    f"more than consult.context_tokens={context_tokens}"
                )
            node.observation_tokens = ()
            break
        if observation is not None:
            child.observation_tokens = codec.encode_observation(observation, child.reply_tokens)
            length += len(child.observation_tokens)
        node.children.append(child)
        node = child
    return Tree(dialogue.origin, root)


def count_cut(chains: Sequence[Tree]) -> int:
    return sum(not chain.nodes()[-1].terminal for chain in chains)


def fine_tune(
    model: PreTrainedModel,
    chains: Sequence[Tree],
    config: SftStage,
    checkpoints: Checkpoints | None = None,
) -> Iterator[FitReport]:
    longest = [max(len(node.reply_tokens) for node in chain.nodes()) for chain in chains]
    if too_long := sum(length > config.consult.reply_tokens for length in longest):
        notify(
            f"warning: {too_long} of {len(chains)} dialogues teach a reply that would be cut off "
            f"and count as unanswered; consult.reply_tokens={max(longest)} would fit them all"
        )
    if cut := count_cut(chains):
        notify(f"warning: {cut} dialogues are cut at a turn, to fit in consult.context_tokens")
    weight = config.sft.answer_weight
    return fit(
        model,
        chains,
        config.sft,
        config,
        label="sft",
        last_reply_weight=weight,
        checkpoints=checkpoints,
    )
