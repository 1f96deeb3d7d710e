"""Making what a `_target_` in the settings names: a user's algorithm, reward or patient."""

import inspect
from pathlib import Path
from typing import Any

from diagtree.config import Custom, Settings
from diagtree.errors import InputError


def build(section: str, config: Custom, interface: type) -> Any:
    """Calls the target with the section's other keys."""
    # Not at the top, so that training with built-in parts needs no Hydra.
    from hydra.errors import InstantiationException
    from hydra.utils import instantiate

    where = f"{section}._target_={config.target}"
    try:
        made = instantiate(config.model_dump(), _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__ or error
        raise InputError(f"{where}: {type(cause).__name__}: {cause}") from None
    if not isinstance(made, interface):
        raise InputError(f"{where}: it is not a diagtree.extend.{interface.__name__}")
    for name, method in inspect.getmembers(interface, inspect.iscoroutinefunction):
        if not inspect.iscoroutinefunction(getattr(made, name)):
            raise InputError(f"{where}: write its {method.__name__} with `async def`")
    return made


def source_files(config: Settings) -> list[Path]:
    """The modules that define the settings' targets."""
    from hydra.utils import get_object

    targets = [section.target for _, section in config if isinstance(section, Custom)]
    return [Path(inspect.getfile(get_object(target))) for target in targets]
