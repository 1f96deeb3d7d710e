"""Loading and saving Llama and Qwen models. No pickle is read, and no remote code is run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForTokenClassification,
    AutoTokenizer,
    GenerationConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from diagtree.config import HubModel, LocalModel
from diagtree.errors import InputError
from diagtree.models.attention import IMPLEMENTATION

MODEL_TYPES = ("llama", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe")
PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ message.role | capitalize }}:\n{{ message.content }}{{ eos_token }}{{ '\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ 'Assistant:\\n' }}{% endif %}"
)


def prepare_torch(threads: int | None) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if threads:
        torch.set_num_threads(threads)


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def naming(source: object) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"{source}: cannot load the model: {error}") from None


def model_folder(config: HubModel | LocalModel) -> Path:
    """A hub model is downloaded. Its folder's name is the commit that the revision stands for."""
    if isinstance(config, LocalModel):
        return Path(config.path)
    with naming(f"{config.name} at revision {config.revision}"):
        return Path(
            snapshot_download(
                config.name,
                revision=config.revision,
                allow_patterns=["*.json", "*.safetensors", "*.jinja", "*.txt", "tokenizer.model"],
                ignore_patterns=["*/*"],
            )
        )


def context_limit(folder: Path) -> int:
    """Also refuses a folder that holds no model that we can run."""
    if not (folder / "config.json").is_file():
        raise InputError(f"{folder}: not a Hugging Face model folder: it has no config.json")
    with naming(folder):
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if config.model_type not in MODEL_TYPES:
        raise InputError(
            f"{folder}: a {config.model_type} model; supported are {', '.join(MODEL_TYPES)}"
        )
    # Tree attention sees every ancestor, so it matches a sliding window only inside the window.
    return int(min(config.max_position_embeddings, getattr(config, "sliding_window", 0) or 2**62))


def check_model(folder: Path, context_tokens: int, setting: str = "consult.context_tokens") -> None:
    if context_tokens > (limit := context_limit(folder)):
        raise InputError(f"{folder}: set {setting} to at most its limit, {limit}")


def load_tokenizer(folder: Path) -> PreTrainedTokenizerBase:
    """A base model, which has no chat template, gets a plain one."""
    with naming(folder):
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    tokenizer.chat_template = tokenizer.chat_template or PLAIN_TEMPLATE
    return tokenizer


def _load(
    auto_class: Any, folder: Path, new: str = "", **options: Any
) -> tuple[PreTrainedModel, bool]:
    """The model, and whether the layer named `new` was absent from the folder."""
    with naming(folder):
        model, report = auto_class.from_pretrained(
            folder,
            dtype=torch.float32,
            attn_implementation=IMPLEMENTATION,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            **options,
        )
    if missing := sorted(key for key in report["missing_keys"] if key.split(".")[0] != new):
        raise InputError(f"{folder}: its weights lack {', '.join(missing[:3])}")
    return model.to(device()), bool(report["missing_keys"])


def load_language_model(folder: Path) -> PreTrainedModel:
    """Without its publisher's sampling settings: we train with none, and some cannot be saved."""
    model = _load(AutoModelForCausalLM, folder)[0]
    tokens = ("bos_token_id", "eos_token_id")
    model.generation_config = GenerationConfig(
        **{name: getattr(model.generation_config, name) for name in tokens}
    )
    return model


def load_value_model(folder: Path, start: float = 0.0) -> PreTrainedModel:
    """A saved critic, or a language model with a new scalar head that gives `start`."""
    model, head_is_new = _load(AutoModelForTokenClassification, folder, "score", num_labels=1)
    if head_is_new:
        torch.nn.init.zeros_(model.score.weight)
        torch.nn.init.constant_(model.score.bias, start)
    return model


def save_model(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
    """A plain Hugging Face folder, with the tokenizer and its chat template."""
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
