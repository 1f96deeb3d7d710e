"""A Qwen3 small enough to train from scratch on a laptop, and its tokenizer."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from diagtree.config import TinyModel
from diagtree.consult.consultation import Message
from diagtree.models.loading import save_model

HEAD_SIZE = 32
_SPECIAL = ["<|end|>", "<|system|>", "<|user|>", "<|assistant|>"]
# A line break leads each message, so that a fact is the same token in a prompt and in a response.
_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>"
    "{{ '' if message.role == 'assistant' else '\\n' }}{{ message.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
_STOPS = ".?!:\u3002\uff1f\uff01\uff1a"
_QUESTION = "^Question[^?\uff1f\n]*[?\uff1f]"
_CLAUSE = rf"{_QUESTION}|\d+|\n?[^\d\n{_STOPS}]*[{_STOPS}]?"
_RECURRING = 5


def train_tokenizer(messages: Iterable[Message], vocabulary: int) -> PreTrainedTokenizerFast:
    """A clause that recurs is one token. Byte-level BPE writes any other text, seen or not.

    A question, a finding and its denial thus have a token each, and a dialogue is short enough to
    learn in a minute.
    """
    splitter = pre_tokenizers.Split(Regex(_CLAUSE), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    texts = Counter(("" if m["role"] == "assistant" else "\n") + m["content"] for m in messages)
    clauses: Counter[str] = Counter()
    for text, count in texts.items():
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


def create_tiny_model(
    config: TinyModel, messages: Iterable[Message], context_tokens: int, seed: int, folder: Path
) -> None:
    tokenizer = train_tokenizer(messages, config.vocabulary)
    width = config.heads * HEAD_SIZE
    architecture = Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=config.layers,
        num_attention_heads=config.heads,
        num_key_value_heads=config.heads,
        head_dim=HEAD_SIZE,
        max_position_embeddings=context_tokens,
        initializer_range=0.8 * width**-0.5,  # from the usual 0.02, it learns far more slowly
        tie_word_embeddings=True,
        eos_token_id=tokenizer.eos_token_id,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = Qwen3ForCausalLM(architecture)
    save_model(model, tokenizer, folder)
