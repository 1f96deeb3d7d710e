"""A Qwen3 small enough to train from scratch on a laptop, and its tokenizer."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import torch
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedModel, PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from diagtree.env import differential
from diagtree.env.actions import OVER_BUDGET, REMINDERS, Treat, sets_within
from diagtree.env.lab import NO_SUCH_TREATMENT, NOTHING_REPORTED, UNAVAILABLE
from diagtree.env.patients import CANNOT_ANSWER
from diagtree.inference.endpoint import Message
from diagtree.models.attention import IMPLEMENTATION
from diagtree.models.loading import device
from diagtree.toy.config import TinyModel
from diagtree.utils.text import common_start

HEAD_SIZE = 32
_SPECIAL = ["<|end|>", "<|system|>", "<|user|>", "<|assistant|>"]
# A line break leads each message, so that a fact is the same token in a prompt and in a response.
_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>"
    "{{ '' if message.role == 'assistant' else '\\n' }}{{ message.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
_TERSE_TEMPLATE = (
    "{% for message in messages %}{% if message.role == 'assistant' %}"
    "<|assistant|>{{ message.content }}<|end|>{% else %}{{ '\\n' + message.content }}{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
_STOPS = ".?!:\u3002\uff1f\uff01\uff1a"
_QUESTION = "^Question[^?\uff1f\n]*[?\uff1f]"
_WHOLE_LINE = r"\n(?:Reason:|Based on [^\n]*:)[^\n]*"
# The break before it stands alone, to agree with a server, which tokenises a prompt whole.
_REQUEST = r"\n(?=Exam name:\n)|Exam name:\n[^\n]*\nExam results:\n"
_NUMBER = r" ?\d+(?:\.\d+)?"
_CLAUSE = rf"{_WHOLE_LINE}|{_REQUEST}|{_NUMBER}|\n*[^\d\n{_STOPS}]*[{_STOPS}]?"
# A turn's number, its question, a question that a fact repeats, and each item of the response.
_TERSE = r"^Question \d+:|(?<=\d:) [^\n]+\?|\n[^\n]*\?|(?<=[?,]) [^,\n]{1,40}[,.]"
# A name of a differential, wherever it stands in the list, and its probability.
_RANKED = r"(?<=Answer:|Diagnosis:|%\);) [^;\n]+?(?= \(\d+%\)|$)| \(\d+%\);?"
_PROGNOSIS = r"\nPrognosis: \d+%"
_RECURRING = 5


def chat_tokenizer(messages: Sequence[Message], config: TinyModel) -> PreTrainedTokenizerFast:
    """Instructions are one token, however long. What the environment may always say is known."""
    as_seen = [
        (m["role"], ("" if m["role"] == "assistant" else "\n") + m["content"]) for m in messages
    ]
    texts = [text for role, text in as_seen if role != "system"]
    instructions = Counter(text for role, text in as_seen if role == "system")
    ranks = any(differential.INSTRUCTION in text for text in instructions)
    treats = any(text.startswith(Treat.marker) for text in texts)
    reminders = [REMINDERS[name] for name in sets_within("all" if treats else "both")]
    stock = [f"\n{text}" for text in (*reminders, OVER_BUDGET, CANNOT_ANSWER)]
    stock += [f" {text}" for text in (UNAVAILABLE, NOTHING_REPORTED, *[NO_SUCH_TREATMENT] * treats)]
    stock += [f" ({p}%){end}" for p in differential.PERCENTS for end in ("", ";") if ranks]
    common = [text for text, count in instructions.most_common(len(reminders)) if count > 1]
    prompts = [text for (role, _), (_, text) in pairwise(as_seen) if role == "system"]
    if config.whole_options and (ending := _shared_ending(prompts)):
        common.append(ending)
        texts = [text.removesuffix(ending) for text in texts] if config.terse else texts
    patterns = [_QUESTION] * config.whole_questions + [_TERSE] * config.terse
    patterns = [_RANKED] * ranks + [_PROGNOSIS] * treats + patterns
    room = config.vocabulary - len(common)
    tokenizer = train_tokenizer(texts + stock * _RECURRING, room, patterns)
    tokenizer.chat_template = _TERSE_TEMPLATE if config.terse else _TEMPLATE
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in common])
    return tokenizer


def _shared_ending(prompts: Sequence[str]) -> str:
    """The last lines of every prompt, if there are several: a question with fixed options."""
    shared = common_start(prompt.split("\n")[:1:-1] for prompt in prompts)
    return "\n".join(["", *shared[::-1]]) if len(shared) > 1 < len(prompts) else ""


def train_tokenizer(
    texts: Iterable[str], vocabulary: int, patterns: Sequence[str] = (_QUESTION,)
) -> PreTrainedTokenizerFast:
    """A clause that recurs is one token. Byte-level BPE writes any other text, seen or not.

    A question, a finding and its denial thus have a token each, and a dialogue is short enough to
    learn in a minute. What matches one of `patterns` counts as a clause too.
    """
    splitter = pre_tokenizers.Split(Regex("|".join([*patterns, _CLAUSE])), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    clauses: Counter[str] = Counter()
    for text, count in Counter(texts).items():
        for clause, _ in splitter.pre_tokenize_str(text):
            clauses[clause] += count
    whole = [text for text, count in clauses.most_common(vocabulary // 2) if count >= _RECURRING]
    for clause in whole:
        del clauses[clause]

    pieces = Tokenizer(models.BPE())
    pieces.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary - len(whole),
        min_frequency=_RECURRING,
        special_tokens=_SPECIAL,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    pieces.train_from_iterator(clauses.elements(), trainer)
    learnt = json.loads(pieces.to_str())["model"]
    ids = learnt["vocab"]
    for clause in whole:
        ids.setdefault(as_bytes.pre_tokenize_str(clause)[0][0], len(ids))

    tokenizer = Tokenizer(models.BPE(ids, list(map(tuple, learnt["merges"])), ignore_merges=True))
    tokenizer.add_special_tokens(_SPECIAL)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([splitter, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=_SPECIAL[0], chat_template=_TEMPLATE
    )


def tiny_architecture(config: TinyModel, vocabulary: int, context_tokens: int) -> Qwen3Config:
    width = config.heads * HEAD_SIZE
    return Qwen3Config(
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=config.expansion * width,
        num_hidden_layers=config.layers,
        num_attention_heads=config.heads,
        num_key_value_heads=config.heads,
        head_dim=HEAD_SIZE,
        max_position_embeddings=context_tokens,
        initializer_range=0.8 * width**-0.5,  # from the usual 0.02, it learns far more slowly
        tie_word_embeddings=True,
        attn_implementation=IMPLEMENTATION,
    )


def create_tiny_model(
    config: TinyModel, tokenizer: PreTrainedTokenizerFast, context_tokens: int, seed: int
) -> PreTrainedModel:
    architecture = tiny_architecture(config, len(tokenizer), context_tokens)
    architecture.eos_token_id = tokenizer.eos_token_id
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = Qwen3ForCausalLM(architecture)
        if config.averse_to_repeats:
            _start_averse_to_repeats(model.model.layers[0].self_attn)
        return model.to(device())


@torch.no_grad()
def _start_averse_to_repeats(attention: Any) -> None:
    """It attends evenly, and subtracts what it sees. As the embeddings are tied, a token that has
    occurred is then less likely. From random weights, that takes longer to learn than all else."""
    attention.q_norm.weight.fill_(0.1)
    torch.nn.init.orthogonal_(attention.v_proj.weight)
    attention.o_proj.weight.copy_(-5 * attention.v_proj.weight.T)
