"""Loading Llama and Qwen models. No pickle is read, and no remote code is run."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from diagtree.models.attention import IMPLEMENTATION
from diagtree.models.cpu_operators import use_onednn
from diagtree.utils import guest
from diagtree.utils.errors import InputError
from diagtree.utils.files import read_json

if TYPE_CHECKING:
    from diagtree.models.config import HubModel, LocalModel, Precision

MODEL_TYPES = ("llama", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe")
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h
PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ message.role | capitalize }}:\n{{ message.content }}{{ eos_token }}{{ '\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ 'Assistant:\\n' }}{% endif %}"
)


def prepare_torch(threads: int | None) -> None:
    """The allocator's settings cannot be read back, so they are changed only in our own process."""
    logging = transformers.logging
    if undo := guest.to_restore():
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(logging.set_verbosity, logging.get_verbosity())
        undo.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
        if logging.is_progress_bar_enabled():
            undo.callback(logging.enable_progress_bar)
    elif device().type == "cpu" and platform.libc_ver()[0] == "glibc":
        # Or each large tensor is handed back to the system, and its pages are faulted in anew.
        ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    # An H100 would use it, and it plans anew for every shape. Ours change with every batch.
    torch.backends.cuda.enable_cudnn_sdp(False)
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    os.environ.setdefault("DS_ACCELERATOR", device().type)  # saving a model imports DeepSpeed
    if threads:
        torch.set_num_threads(threads)


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def compute_dtype(precision: Precision) -> torch.dtype:
    """Weights that are trained stay in fp32 whatever this is."""
    native = torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    bf16 = native if precision == "auto" else precision == "bf16"
    return torch.bfloat16 if bf16 else torch.float32


def precision_to_evaluate(precision: Precision, folder: Path) -> Precision:
    """A small adapter that was merged in fp32 is lost if the weights are rounded to bf16."""
    context_limit(folder)
    merged = read_json(folder / "config.json").get("merged_adapters")
    return "fp32" if merged and precision == "auto" else precision


def head_size(model: PreTrainedModel) -> int:
    return int(model.base_model.layers[0].self_attn.head_dim)


def cached_numbers(shape: PreTrainedConfig) -> int:
    """In one token's keys and values."""
    size = getattr(shape, "head_dim", None) or shape.hidden_size // shape.num_attention_heads
    return int(2 * shape.num_hidden_layers * shape.num_key_value_heads * size)


@contextmanager
def naming(source: object) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"{source}: cannot load the model: {error}") from None


def model_folder(config: HubModel | LocalModel, *, weights: bool = True) -> Path:
    """A hub model is downloaded. Its folder's name is the commit that the revision stands for."""
    if config.kind == "local":
        return Path(config.path)
    wanted = ["*.json", "*.safetensors", "*.jinja", "*.txt", "tokenizer.model"]
    with naming(f"{config.name} at revision {config.revision}"):
        return Path(
            snapshot_download(
                config.name,
                revision=config.revision,
                allow_patterns=wanted if weights else ["config.json"],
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


def _load(kind: Any, folder: Path, dtype: torch.dtype) -> PreTrainedModel:
    with naming(folder):
        model, report = kind.from_pretrained(
            folder,
            dtype=dtype,
            attn_implementation=IMPLEMENTATION,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{folder}: its weights lack {', '.join(missing[:3])}")
    use_onednn(model)
    return model.to(device())


def load_language_model(folder: Path, dtype: torch.dtype = torch.float32) -> PreTrainedModel:
    """Without its publisher's sampling settings: we train with none, and some cannot be saved."""
    model = _load(AutoModelForCausalLM, folder, dtype)
    tokens = ("bos_token_id", "eos_token_id")
    model.generation_config = GenerationConfig(
        **{name: getattr(model.generation_config, name) for name in tokens}
    )
    return model


def load_critic(folder: Path, dtype: torch.dtype) -> PreTrainedModel:
    critic = _load(AutoModelForTokenClassification, folder, dtype)
    critic.score.float()
    return critic


def with_value_head(model: PreTrainedModel, start: float) -> PreTrainedModel:
    """The layers of a language model, under a new scalar head that gives `start`."""
    config = deepcopy(model.config)
    config.num_labels = 1
    with torch.device("meta"):
        valued = AutoModelForTokenClassification.from_config(config, dtype=torch.float32)
    valued.model = model.model
    valued.score.to_empty(device=model.device)
    torch.nn.init.zeros_(valued.score.weight)
    torch.nn.init.constant_(valued.score.bias, start)
    return valued.eval()
