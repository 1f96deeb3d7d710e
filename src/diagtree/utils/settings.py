"""What every part's settings are made of, and making a part that the settings name."""

import inspect
import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from diagtree.utils.errors import InputError
from diagtree.utils.files import read_yaml

Count = Annotated[int, Field(gt=0)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Text = Annotated[str, Field(min_length=1)]

Part = TypeVar("Part", bound="Settings")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    def part(self, kind: type[Part]) -> Part:
        """The sections that `kind` declares, and no others."""
        return kind(**{key: getattr(self, key) for key in kind.model_fields})

    def changed(self, **values: Any) -> Self:
        return self.model_copy(update=values)


class Plugin(Settings):
    """A part that is an installed subclass, which `kind` names in full or by a short name."""

    kind: Text

    @classmethod
    def named_by(cls, section: Mapping[str, Any]) -> Self:
        """Raises a ValueError."""
        kind, short_names = (
            str(section.get("kind")),
            read_yaml(Path(__file__).with_name("kinds.yaml")),
        )
        found = None
        if "." in (name := short_names.get(kind, kind)):
            with suppress(ImportError, AttributeError, ValueError):
                found = pkgutil.resolve_name(name)
        if not (isinstance(found, type) and issubclass(found, cls)):
            raise ValueError(f"kind: {kind!r} is not known, and names no installed {cls.__name__}")
        return found.model_validate(section)


class Custom(Settings):
    """A part from the user's own package. Its other keys are the target's arguments."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True)

    target: Text = Field(alias="_target_")


def _is_custom(section: Any) -> str:
    named = isinstance(section, Custom) or (isinstance(section, dict) and "_target_" in section)
    return "custom" if named else ""


_BuiltIn = TypeVar("_BuiltIn")
OrCustom = Annotated[
    Annotated[_BuiltIn, Tag("")] | Annotated[Custom, Tag("custom")], Discriminator(_is_custom)
]


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, last = key.split(".")
        reduce(lambda inner, name: inner.setdefault(name, {}), sections, values)[last] = value
    return values


def build(section: str, config: Custom, interface: Any) -> Any:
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
