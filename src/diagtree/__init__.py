"""Train language models to diagnose by asking and ordering exams, and measure how well they do."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from diagtree.api import (
        Case,
        DiagtreeError,
        Doctor,
        Environment,
        evaluate,
        grow_tree,
        read_cases,
    )

__all__ = ["Case", "DiagtreeError", "Doctor", "Environment", "evaluate", "grow_tree", "read_cases"]

# Cases may be patient data, so no library reports home unless the user sets its variable. They
# read these when they are imported, which is why this cannot wait for a command to start.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "VLLM_NO_USAGE_STATS": "1",
}.items():
    os.environ.setdefault(_name, _value)


def __getattr__(name: str) -> Any:
    """The API is imported when it is first used, so that the command starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'diagtree' has no attribute {name!r}")
    return getattr(import_module("diagtree.api"), name)
