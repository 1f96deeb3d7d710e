"""Fitting a run into the memory that it has, before anything is trained or paid for."""

from collections.abc import Callable, Iterator

import psutil
import torch
from transformers import AutoConfig, PreTrainedModel

from diagtree.cluster.config import RayCluster
from diagtree.config import Config, TrainStage
from diagtree.env.config import HubLabConfig, LocalLabConfig, TrainedLabConfig
from diagtree.models import loading
from diagtree.models.config import ModelConfig, NewModel
from diagtree.ops.checkup.memory import LIBRARIES, empty_model, gigabytes, memory_needed
from diagtree.ops.layout import WORLD_MODEL
from diagtree.utils.errors import InputError

_USABLE = 0.9
"""Of a GPU. CUDA and vLLM keep the rest for themselves."""
_LORA_RANK = 16


class NoRoomError(InputError):
    pass


def shape_of(model: ModelConfig, context_tokens: int) -> PreTrainedModel:
    if isinstance(model, NewModel):
        return empty_model(model.architecture(context_tokens))
    loading.check_model(folder := loading.model_folder(model, weights=False), context_tokens)
    return empty_model(AutoConfig.from_pretrained(folder, trust_remote_code=False))


def shape_of_lab(config: Config, model: PreTrainedModel) -> PreTrainedModel | None:
    if isinstance(config.lab, HubLabConfig | LocalLabConfig):
        return shape_of(config.lab, config.lab.context_tokens)
    return model if isinstance(config.lab, TrainedLabConfig) else None


def fitted(config: Config) -> Config:
    """With smaller caches and batches, if it needs those to fit. They change only its speed."""
    if not (room := _room(config)):
        return config
    loading.prepare_torch(None)
    model = shape_of(config.model, config.consult.context_tokens)
    lab, number_bytes = (
        shape_of_lab(config, model),
        loading.compute_dtype(config.precision).itemsize,
    )

    is_trained = config.actions == "order" or (WORLD_MODEL / "model/config.json").is_file()
    if lab is model and not is_trained:  # there is none unless the cases turn out to have exams
        lab = None
    together = _share_a_device(config)

    def needed(one: Config) -> float:
        processes = memory_needed(one.part(TrainStage), model, lab, number_bytes)
        sizes = [sum(parts.values()) for parts in processes.values()]
        return sum(sizes) if together else max(sizes)

    # Two whole contexts, as a cache that is full keeps only half.
    tokens = 2 * config.consult.context_tokens
    numbers = loading.cached_numbers(model.config) + model.config.hidden_size
    least_cache = tokens * numbers * number_bytes / 2**30

    def first_to_fit(one: Config) -> Config | None:
        return next((s for s in _ever_smaller(one, least_cache, needed) if needed(s) <= room), None)

    if found := first_to_fit(config):
        return found
    *_, smallest = _ever_smaller(config, least_cache, needed)
    remedies = (f"it would fit with {text}" for text, one in _savings(config) if first_to_fit(one))
    remedy = next(remedies, "use a smaller model, or several GPUs with cluster=ray")
    raise NoRoomError(
        f"RL needs about {gigabytes(needed(smallest))} with the smallest caches and batches, and "
        f"has {gigabytes(room)}; {remedy}. `diagtree doctor` shows the estimate, and memory_gb "
        "overrules what the device reports"
    )


def _room(config: Config) -> float | None:
    """In bytes. None where it cannot be known: a driver without a GPU says nothing of its nodes."""
    on_gpu = torch.cuda.is_available()
    if config.memory_gb:
        whole = config.memory_gb * 1e9
    elif on_gpu:
        whole = torch.cuda.get_device_properties(0).total_memory
    elif isinstance(config.cluster, RayCluster):
        return None
    else:
        whole = psutil.virtual_memory().total + psutil.swap_memory().total
    return max(whole * _USABLE if on_gpu else whole - LIBRARIES, 1.0)


def _share_a_device(config: Config) -> bool:
    if not isinstance(cluster := config.cluster, RayCluster):
        return False
    shares = cluster.gpus_per_rank, cluster.gpus_per_worker
    if None in shares and torch.cuda.is_available():
        from diagtree.cluster.connection import attach, gpu_shares

        attach(cluster)
        shares = gpu_shares(cluster)
    return all(0 < (share or 0) < 1 for share in shares)


def _ever_smaller(
    config: Config, least_cache: float, needed: Callable[[Config], float]
) -> Iterator[Config]:
    """Each takes a quarter off the caches or the batches, whichever saves more."""
    while True:
        yield config
        engine, trainer, choices = config.engine, config.trainer, []
        if (cache := round(0.75 * engine.cache_gb, 3)) >= max(least_cache, 0.01):
            choices.append(config.changed(engine=engine.changed(cache_gb=cache)))
        if (batch := 3 * trainer.batch_tokens // 4) >= config.consult.context_tokens:
            choices.append(config.changed(trainer=trainer.changed(batch_tokens=batch)))
        if not choices:
            return
        config = min(choices, key=needed)


def _savings(config: Config) -> Iterator[tuple[str, Config]]:
    """Those that change least of what is learnt come first."""
    trainer = config.trainer.changed(gradient_checkpointing=True)
    yield "trainer.gradient_checkpointing=true", config.changed(trainer=trainer)
    adapters = trainer.changed(lora_rank=_LORA_RANK, zero_stage=min(trainer.zero_stage, 2))
    stage = " trainer.zero_stage=2" * (trainer.zero_stage == 3)
    text = f"trainer.gradient_checkpointing=true trainer.lora_rank={_LORA_RANK}{stage}"
    yield text, config.changed(trainer=adapters)
