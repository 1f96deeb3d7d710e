"""Checks of what is installed, and of the device, its memory and the disk."""

import shutil
from collections.abc import Collection, Iterator
from importlib.metadata import distributions, version

import psutil
import torch
from transformers import AutoConfig

from diagtree.config import Config, TrainStage
from diagtree.env.config import HubLabConfig, LocalLabConfig, TrainedLabConfig
from diagtree.models import loading
from diagtree.models.config import ModelConfig, TinyModel
from diagtree.ops.checkup.finding import Finding, problem, warning
from diagtree.ops.checkup.memory import LIBRARIES, Estimate, Shape
from diagtree.ops.inputs import check_cluster
from diagtree.toy.tiny import tiny_architecture
from diagtree.utils.errors import InputError

_TOO_LARGE_FOR_A_CPU = 10**9


def check_programs(config: Config) -> Iterator[Finding]:
    if not shutil.which("git"):
        yield problem("git", "it is not installed, and DVC needs it", "install git")
    try:
        config.engine.check_installed()
    except InputError as error:
        yield problem("engine", error, "or use engine=embedded")
    else:
        yield _check_engine(config)
    try:
        check_cluster(config)
    except InputError as error:
        yield problem("cluster", error, "or use cluster=local")


def _check_engine(config: Config) -> Finding:
    versions = f"torch {torch.__version__}, DeepSpeed {version('deepspeed')}"
    official = [one.version for one in distributions(name="vllm")]
    if config.engine.kind == "embedded":
        return Finding("engine", f"embedded; {versions}")
    if official and "cpu" not in official[0] and not torch.cuda.is_available():
        cause = f"vLLM {official[0]} is built for CUDA, and torch sees no GPU"
        return problem("engine", cause, "install vLLM's CPU build, or use engine=embedded")
    return Finding("engine", f"vLLM is installed; {versions}")


def check_room(config: Config, unset: Collection[str]) -> Iterator[Finding]:
    loading.prepare_torch(None)
    dtype = loading.compute_dtype(config.precision)
    yield _check_device(dtype)
    if any(key.startswith("model.") for key in unset):
        return
    try:
        shape = _shape(config.model, config.consult.context_tokens)
        lab = shape if isinstance(config.lab, TrainedLabConfig) else None
        if isinstance(config.lab, HubLabConfig | LocalLabConfig) and "lab.path" not in unset:
            lab = _shape(config.lab, config.lab.context_tokens)
    except InputError as error:
        remedy = "check its name and the network, or use model=local model.path=FOLDER"
        yield problem("model", error, f"{remedy}. Memory cannot be estimated without it")
        return
    size = f"{shape.weights / 1e6:,.1f} million weights"
    local = config.cluster.kind == "local"
    if shape.weights > _TOO_LARGE_FOR_A_CPU and local and not torch.cuda.is_available():
        yield warning("model", f"{size}: too slow on a CPU", "use a GPU, or profile=smol")
    else:
        yield Finding("model", size)
    estimate = Estimate(config.part(TrainStage), shape, lab, dtype.itemsize)
    yield from _check_memory(estimate)
    needed, free = estimate.disk(config.checkpoints.keep), shutil.disk_usage(".").free
    text = f"about {_gb(needed)} for models and checkpoints, of {_gb(free)} free"
    remedy = "make room, or set trainer.lora_rank=16"
    yield Finding("disk", text) if needed < free else problem("disk", text, remedy)


def _check_device(dtype: torch.dtype) -> Finding:
    precision = str(dtype).removeprefix("torch.")
    if torch.cuda.is_available():
        gpus = f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}"
        return Finding("device", f"{gpus}, in {precision}")
    text = f"the CPU, with {psutil.cpu_count()} cores, in {precision}"
    if shutil.which("nvidia-smi"):
        remedy = "install a CUDA build of torch that suits the driver, and check nvidia-smi"
        return warning("device", f"{text}: torch sees no GPU, though there is a driver", remedy)
    return Finding("device", text)


def _shape(model: ModelConfig, context_tokens: int) -> Shape:
    if isinstance(model, TinyModel):
        return Shape.of(tiny_architecture(model, model.vocabulary, context_tokens))
    loading.check_model(folder := loading.model_folder(model, weights=False), context_tokens)
    return Shape.of(AutoConfig.from_pretrained(folder, trust_remote_code=False))


def _check_memory(estimate: Estimate) -> Iterator[Finding]:
    on_gpu = torch.cuda.is_available()
    for name, parts in estimate.processes().items():
        parts = parts if on_gpu else {"the libraries": LIBRARIES, **parts}
        needed = sum(parts.values())
        listed = [f"\n{_gb(size):>9}  {part}" for part, size in parts.items() if size >= 0.05e9]
        text = f"about {_gb(needed)} for {name}"
        if estimate.config.cluster.kind == "ray":
            yield Finding("memory", f"{text}; the cluster is not checked{''.join(listed)}")
            continue
        free = torch.cuda.mem_get_info()[0] if on_gpu else psutil.virtual_memory().available
        text += f", of {_gb(free)} free{' on the GPU' if on_gpu else ''}{''.join(listed)}"
        fits = needed < free
        yield Finding("memory", text) if fits else problem("memory", text, _savings(estimate))


def _savings(estimate: Estimate) -> str:
    trainer = estimate.config.trainer
    unused = {
        "trainer.lora_rank=16": not trainer.lora_rank,
        "trainer.gradient_checkpointing=true": not trainer.gradient_checkpointing,
        "a lower engine.cache_gb or trainer.batch_tokens": True,
        "a smaller model": True,
    }
    return f"try {', '.join(filter(unused.get, unused))}, or several GPUs with cluster=ray"


def _gb(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
