"""Which model to start from, and how to compute."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, SerializeAsAny

from diagtree.utils.settings import Count, Plugin, Settings, Text

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

Made = tuple["PreTrainedModel", "PreTrainedTokenizerBase"]
Precision = Literal["auto", "fp32", "bf16"]


class Compute(Settings):
    seed: int
    threads: Count | None
    precision: Precision


class HubModel(Settings):
    kind: Literal["hub"]
    name: Text
    revision: Text


class LocalModel(Settings):
    kind: Literal["local"]
    path: Text


class NewModel(Plugin):
    """A model that starts from nothing, with a tokenizer that is fitted to what it will read."""

    @abstractmethod
    def for_dialogues(self, messages: Sequence[Any], context_tokens: int, seed: int) -> Made: ...

    @abstractmethod
    def for_records(self, texts: Iterable[str], context_tokens: int, seed: int) -> Made: ...

    @abstractmethod
    def architecture(self, context_tokens: int) -> "PreTrainedConfig":
        """At its largest, for estimates of memory."""


def _model(section: Any) -> Any:
    if not isinstance(section, dict):
        return section
    pretrained: dict[Any, type[Settings]] = {"hub": HubModel, "local": LocalModel}
    kind = pretrained.get(section.get("kind"))
    return kind.model_validate(section) if kind else NewModel.named_by(section)


ModelConfig = Annotated[SerializeAsAny[HubModel | LocalModel | NewModel], BeforeValidator(_model)]
