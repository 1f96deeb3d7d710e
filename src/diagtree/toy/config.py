"""The tiny model's settings. Reading them must not import torch."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from diagtree.models.config import Made, NewModel
from diagtree.utils.settings import Count

if TYPE_CHECKING:
    from transformers import PreTrainedConfig


class TinyModel(NewModel):
    layers: Count
    heads: Count
    vocabulary: Annotated[int, Field(ge=600)]
    whole_questions: bool
    whole_options: bool = True
    expansion: Count = 2
    terse: bool = False
    averse_to_repeats: bool = False

    def for_dialogues(self, messages: Sequence[Any], context_tokens: int, seed: int) -> Made:
        from diagtree.toy.tiny import chat_tokenizer, create_tiny_model

        tokenizer = chat_tokenizer(messages, self)
        return create_tiny_model(self, tokenizer, context_tokens, seed), tokenizer

    def for_records(self, texts: Iterable[str], context_tokens: int, seed: int) -> Made:
        from diagtree.toy.tiny import create_tiny_model, train_tokenizer

        tokenizer = train_tokenizer(texts, self.vocabulary)
        return create_tiny_model(self, tokenizer, context_tokens, seed), tokenizer

    def architecture(self, context_tokens: int) -> "PreTrainedConfig":
        from diagtree.toy.tiny import tiny_architecture

        return tiny_architecture(self, self.vocabulary, context_tokens)
