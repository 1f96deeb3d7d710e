"""A Qwen3 small enough to train from scratch on a laptop, and its tokenizer."""

from collections.abc import Iterable
from pathlib import Path

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from diagtree.config import TinyModel
from diagtree.models.loading import save_model

HEAD_SIZE = 32
_END = "<|end|>"
_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
# Merges may cross spaces, but not the end of a clause. A sentence that recurs thus becomes one
# token, a denial gets a token of its own, and a dialogue is short enough to learn in a minute.
_CLAUSE = r"\d+|\n|[^\d\n.?!:\u3002\uff1f\uff01\uff1a]*[.?!:\u3002\uff1f\uff01\uff1a]?"


def train_tokenizer(texts: Iterable[str], vocabulary: int) -> PreTrainedTokenizerFast:
    """Byte-level, so that it can write any text, seen or not."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_CLAUSE), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary,
        min_frequency=2,
        special_tokens=[_END, "<|system|>", "<|user|>", "<|assistant|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=_END, chat_template=_TEMPLATE
    )


def create_tiny_model(
    config: TinyModel, texts: Iterable[str], context_tokens: int, seed: int, folder: Path
) -> None:
    tokenizer = train_tokenizer(texts, config.vocabulary)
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
        tie_word_embeddings=True,
        eos_token_id=tokenizer.eos_token_id,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = Qwen3ForCausalLM(architecture)
    save_model(model, tokenizer, folder)
