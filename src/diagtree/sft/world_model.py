"""Records as the texts that a world model is trained on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from diagtree.data.case import Case, Exam, Treatment
from diagtree.env import world_text
from diagtree.env.codec import WorldCodec
from diagtree.env.treatments import entry_of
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
        for exam in chain(case.exams, *map(_course, case.treatment_effects)):
            yield from world_text.entry(exam)[:-1]


def _course(treatment: Treatment) -> list[Exam]:
    return [entry_of(treatment), *treatment.exams]


def add_separator(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, seed: int) -> None:
    tokenizer.add_tokens([world_text.SEPARATOR])
    if len(tokenizer) > model.config.vocab_size:
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            model.resize_token_embeddings(len(tokenizer))


def as_texts(cases: Sequence[Case], codec: WorldCodec, context_tokens: int, seed: int) -> Texts:
    """The header is the prompt, and the exams are one reply. Each treatment is a branch after
    them, with the results that it changes, as no patient is given them all."""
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
        courses = (
            codec.encode([piece for exam in _course(one) for piece in world_text.entry(exam)])
            for one in case.treatment_effects
        )
        room = context_tokens - len(header) - len(body)
        replies = [Node(reply_tokens=one, terminal=True) for one in courses if len(one) <= room]
        if body and replies:
            replies = [Node(reply_tokens=body, children=replies)]
        elif body:
            replies = [Node(reply_tokens=(*body, codec.end_of_text), terminal=True)]
        if replies:
            texts.chains.append(Tree(case.id, Node(observation_tokens=header, children=replies)))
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
