"""Records as the texts that a world model is trained on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from diagtree.data.case import Case
from diagtree.env import world_text
from diagtree.env.codec import WorldCodec
from diagtree.rl.tree import Node, Tree
from diagtree.utils.errors import InputError
from diagtree.utils.terminal import notify


@dataclass
class Texts:
    chains: list[Tree] = field(default_factory=list)
    cut: int = 0
    """Records that lost their last exams, to fit the context."""
    refused: int = 0
    """Records whose profile and first exam do not fit."""


def pieces_of(cases: Iterable[Case]) -> Iterator[str]:
    """What a new tokenizer is trained on."""
    for case in cases:
        yield world_text.header(case)
        for exam in case.exams:
            yield from world_text.entry(exam)[:-1]


def add_separator(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, seed: int) -> None:
    tokenizer.add_tokens([world_text.SEPARATOR])
    if len(tokenizer) > model.config.vocab_size:
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            model.resize_token_embeddings(len(tokenizer))


def as_texts(cases: Sequence[Case], codec: WorldCodec, context_tokens: int, seed: int) -> Texts:
    """The header is the prompt, and all that follows it one reply."""
    texts = Texts()
    for case in cases:
        header = codec.encode([world_text.header(case)])
        body: tuple[int, ...] = ()
        for exam in world_text.in_time_order(case, seed):
            longer = body + codec.encode(world_text.entry(exam))
            if len(header) + len(longer) >= context_tokens:
                texts.cut += bool(body)
                break
            body = longer
        if body:
            exams = Node(reply_tokens=(*body, codec.end_of_text), terminal=True)
            texts.chains.append(Tree(case.id, Node(observation_tokens=header, children=[exams])))
        else:
            texts.refused += 1
    if not texts.chains:
        raise InputError(f"no record's first exam fits in lab.context_tokens={context_tokens}")
    if texts.cut or texts.refused:
        notify(
            f"warning: to fit in lab.context_tokens, {texts.cut} of {len(cases)} records are cut "
            f"at an exam, and {texts.refused} left out"
        )
    return texts
