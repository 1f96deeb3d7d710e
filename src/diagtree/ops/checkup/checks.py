"""The checks: of what is installed, the machine, the cases, the endpoints and the servers."""

import asyncio
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from importlib.metadata import distributions, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

import httpx
import psutil
import torch

from diagtree.config import Config, TrainStage
from diagtree.data.splits import prepare, stored_splits
from diagtree.data.validation import validate
from diagtree.inference.config import EndpointConfig
from diagtree.inference.endpoint import Endpoint, Message
from diagtree.models import loading
from diagtree.ops.checkup.memory import LIBRARIES, Parts, disk_needed, gigabytes, memory_needed
from diagtree.ops.checkup.plan import shape_of, shape_of_lab
from diagtree.ops.inputs import check_cluster, check_data_files, check_own_parts
from diagtree.ops.layout import CONF, is_project
from diagtree.ops.prefect_server import users_server
from diagtree.utils.errors import DiagtreeError, InputError, OutageError
from diagtree.utils.fingerprint import PACKAGE

_TOO_LARGE_FOR_A_CPU = 10**9
_WAIT_SECONDS = 20


class Finding(NamedTuple):
    topic: str
    text: str | Exception
    remedy: str = ""
    level: Literal["ok", "warning", "problem"] = "ok"


warning, problem = partial(Finding, level="warning"), partial(Finding, level="problem")


def check_all(config: Config, unset: Collection[str]) -> Iterator[Finding]:
    yield Finding("profile", f"{config.profile}, with the {config.engine.kind} engine")
    if unset:
        given = " ".join(f"{key}=..." for key in unset)
        yield problem("settings", f"there is no value for {', '.join(unset)}", f"add {given}")
    if not shutil.which("git"):
        yield problem("git", "it is not installed, and DVC needs it", "install git")
    yield _check_engine(config)
    try:
        check_cluster(config)
    except InputError as error:
        yield problem("cluster", error, "or use cluster=local")
    yield from check_room(config, unset)
    if not any(key.endswith((".path", "._target_")) for key in unset):
        try:
            check_own_parts(config)
        except InputError as error:
            yield problem("settings", error, "mend that, or change the setting")
    if not any(key.startswith("data.") for key in unset):
        yield from _check_cases(config)
    yield from check_endpoints(config, unset)
    yield from check_servers()


def _check_engine(config: Config) -> Finding:
    try:
        config.engine.check_installed()
    except InputError as error:
        return problem("engine", error, "or use engine=embedded")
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
        model = shape_of(config.model, config.consult.context_tokens)
        lab = None if "lab.path" in unset else shape_of_lab(config, model)
    except InputError as error:
        remedy = "check its name and the network, or use model=local model.path=FOLDER"
        yield problem("model", error, f"{remedy}. Memory cannot be estimated without it")
        return
    size = f"{model.num_parameters() / 1e6:,.1f} million weights"
    on_cpu = config.cluster.kind == "local" and not torch.cuda.is_available()
    if on_cpu and model.num_parameters() > _TOO_LARGE_FOR_A_CPU:
        yield warning("model", f"{size}: too slow on a CPU", "use a GPU, or profile=smol")
    else:
        yield Finding("model", size)
    training = config.part(TrainStage)
    for process, parts in memory_needed(training, model, lab, dtype.itemsize).items():
        yield _check_memory(config, process, parts)
    needed = disk_needed(training, model, config.checkpoints.keep)
    free = shutil.disk_usage(".").free
    text = f"about {gigabytes(needed)} for models and checkpoints, of {gigabytes(free)} free"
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


def _check_memory(config: Config, process: str, parts: Parts) -> Finding:
    on_gpu = torch.cuda.is_available()
    parts = parts if on_gpu else {"the libraries": LIBRARIES, **parts}
    needed = sum(parts.values())
    text = f"about {gigabytes(needed)} for {process}"
    listed = "".join(
        f"\n{gigabytes(size):>9}  {part}" for part, size in parts.items() if size >= 0.05e9
    )
    if config.cluster.kind == "ray":
        return Finding("memory", f"{text}; the cluster is not checked{listed}")
    free = torch.cuda.mem_get_info()[0] if on_gpu else psutil.virtual_memory().available
    text += f", of {gigabytes(free)} free{' on the GPU' if on_gpu else ''}{listed}"
    if needed < free:
        return Finding("memory", text)
    savings = {"lora_rank": "16", "gradient_checkpointing": "true"}
    unused = [f"trainer.{k}={v}" for k, v in savings.items() if not getattr(config.trainer, k)]
    unused += ["a lower engine.cache_gb or trainer.batch_tokens", "a smaller model"]
    return problem("memory", text, f"try {', '.join(unused)}, or several GPUs with cluster=ray")


def _check_cases(config: Config) -> Iterator[Finding]:
    """Public sets are downloaded, into the cache that a run uses."""
    if not is_project():  # the sets that a project would start with are in the package
        paths = {split: Path(getattr(config.data, split)) for split in ("train", "valid", "test")}
        shipped = {split: str(PACKAGE / p) for split, p in paths.items() if p.is_relative_to(CONF)}
        config = config.changed(data=config.data.changed(**shipped))
    try:
        check_data_files(config)
        with TemporaryDirectory() as folder:
            prepare(config.data, Path(folder))
            splits = stored_splits(Path(folder))
            found = validate(splits, allow_overlap=config.validation.allow_overlap)
        replace(found, tolerated=[], leaks=[]).report()
    except OutageError as error:
        yield problem("data", error, "or check the network")
    except InputError as error:
        yield problem("data", error, "mend the file, or give another as data.train or data.test")
    else:
        train, valid, test = *found.sizes[:2], sum(found.sizes[2:])
        yield Finding("data", f"{train:,} training, {valid:,} validation and {test:,} test cases")
        if found.leaks:
            text = f"{len(found.leaks)} cases give their diagnosis away, such as {found.leaks[0]}"
            yield warning("data", text, "reword them, or expect flattering scores")


def check_endpoints(config: Config, unset: Collection[str]) -> Iterator[Finding]:
    """Each is sent one short request, with no case in it."""
    for role, section in config:
        if isinstance(section, EndpointConfig) and not any(k.startswith(role) for k in unset):
            try:
                asyncio.run(_greet(section))
            except DiagtreeError as error:
                key = section.api_key_env
                has_key = f"${key} is {'set' if os.environ.get(key) else 'not set'}"
                remedy = f"start the server, or check {role}.url and {role}.model; {has_key}"
                yield problem(role, error, remedy)
            else:
                yield Finding(role, f"{section.model} answers at {section.url}")


async def _greet(config: EndpointConfig) -> None:
    brief = {"retries": 0, "timeout": min(config.timeout, _WAIT_SECONDS), "max_tokens": 16}
    async with aclosing(Endpoint(config.model_copy(update=brief))) as endpoint:
        if getattr(config, "kind", None) == "completions":
            await endpoint.continue_text("One, two, three,", "<stop>", 0)
        else:
            await endpoint.chat([Message(role="user", content="Hello.")], 0, lambda reply: reply)


def check_servers() -> Iterator[Finding]:
    """No address is shown, as it may hold a password."""
    servers = {
        "MLflow": ("MLFLOW_TRACKING_URI", os.environ.get("MLFLOW_TRACKING_URI")),
        "Prefect": ("PREFECT_API_URL", users_server()),
    }
    for name, (variable, url) in servers.items():
        if not (url and url.startswith("http")):
            yield Finding(name, f"the store in {variable}, not checked" if url else "local")
            continue
        try:
            answer = httpx.get(f"{url.rstrip('/')}/health", timeout=_WAIT_SECONDS)
            cause = answer.is_server_error and f"HTTP {answer.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = type(error).__name__
        if cause:
            text = f"the server in {variable} does not answer ({cause})"
            yield warning(name, text, f"start it, or unset {variable} to use a local one")
        else:
            yield Finding(name, f"the server in {variable} answers")
