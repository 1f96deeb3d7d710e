"""Whether an engine can be used. This imports no engine, so a command can ask before any work."""

from importlib.util import find_spec

from diagtree.config import EngineConfig
from diagtree.utils.errors import InputError


def check_installed(config: EngineConfig) -> None:
    if config.kind == "vllm" and find_spec("vllm") is None:
        raise InputError("engine=vllm needs vLLM, which is not installed: add the extra `vllm`")
