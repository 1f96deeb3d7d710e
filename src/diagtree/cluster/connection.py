"""Attaching to a Ray cluster, and what its actors have in common."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import AuthenticationError, RayTaskError

from diagtree.cluster.config import RayCluster
from diagtree.utils.errors import DiagtreeError, InputError, OutageError


def attach(config: RayCluster) -> None:
    """It never starts a cluster: a head asks cloud metadata addresses where it is running."""
    if ray.is_initialized():
        return
    address = os.environ.get("RAY_ADDRESS", "auto") if config.address == "auto" else config.address
    if address == "local":
        raise InputError("RAY_ADDRESS=local: start the cluster yourself; see docs/scale.md")
    ours = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address=address, logging_level=logging.ERROR)
    except ConnectionError:
        raise OutageError(
            f"no Ray cluster answers at cluster.address={config.address}; see docs/scale.md"
        ) from None
    except AuthenticationError:
        raise InputError(
            "Ray needs the cluster's token, in RAY_AUTH_TOKEN: see docs/scale.md"
        ) from None
    finally:
        signal.signal(signal.SIGTERM, ours)  # Ray's would exit at once, with no checkpoint


def gpu_shares(config: RayCluster) -> tuple[float, float]:
    return config.shares_of(ray.cluster_resources().get("GPU", 0))


def actor_class(kind: type, threads: int | None, gpus: float, **options: Any) -> Any:
    """Ray shows every GPU to an actor that asks for none."""
    hidden = {} if gpus else {"runtime_env": {"env_vars": {"CUDA_VISIBLE_DEVICES": ""}}}
    return ray.remote(num_cpus=threads or 1, num_gpus=gpus, **hidden, **options)(kind)


def no_room(what: str, config: RayCluster) -> DiagtreeError:
    free = {name: ray.available_resources().get(name, 0) for name in ("CPU", "GPU")}
    return DiagtreeError(
        f"{what} did not start within cluster.wait_seconds={config.wait_seconds:g}; "
        f"the cluster has {free['CPU']:g} CPUs and {free['GPU']:g} GPUs free"
    )


@contextmanager
def as_if_local() -> Iterator[None]:
    """An actor's error is raised as it was there, without Ray's traceback in its message."""
    try:
        yield
    except RayTaskError as error:
        if isinstance(error.cause, DiagtreeError | OSError):
            raise error.cause from None
        raise
