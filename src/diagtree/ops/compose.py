"""Composes `params.yaml` from `conf/` and the user's overrides.

Overrides are kept in `conf/chosen.yaml`, the last entry of the defaults list. DVC composes the same
folder under `dvc exp run`, so every route sees the same settings.
"""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from diagtree.config import Config, load_config, parse_config
from diagtree.ops.layout import CONF, PACKAGE, PARAMS, is_project
from diagtree.utils.errors import InputError
from diagtree.utils.files import read_yaml
from diagtree.utils.settings import flatten

CHOSEN = "chosen.yaml"
_WITH_A_PAPERS_TESTS = ("atpo_paper", "diaggym_paper")
_HEADER = (
    "# @package _global_\n"
    "# Written by `diagtree run`: the overrides in force, so that `dvc exp run` keeps them.\n"
)
NOTHING_CHOSEN = f"{_HEADER}{{}}\n"


class MissingSettingsError(InputError):
    def __init__(self, keys: list[str]) -> None:
        super().__init__(keys)
        self.keys = keys

    def __str__(self) -> str:
        return f"settings: give a value for {' and '.join(self.keys)}"


@dataclass(frozen=True)
class Composition:
    config: Config
    overrides: dict[str, Any]
    """All that are in force, earlier ones included."""
    params_yaml: str
    chosen_yaml: str


def compose_settings(conf: Path, overrides: Sequence[str]) -> Composition:
    """Adds `overrides` to those in force, and checks the result. Writes nothing.

    Choosing a profile drops the earlier overrides. Choosing from any other group drops the earlier
    values under that group. Giving a `_target_` chooses its group's `custom`. Giving only
    `data.train` holds the test cases out from it.
    """
    groups = {
        folder.name: sorted(path.stem for path in folder.glob("*.yaml"))
        for folder in conf.iterdir()
        if folder.is_dir() and folder.name not in ("sets", "tuned")
    }
    new = _parse(overrides)
    new = {key.split(".")[0]: "custom" for key in new if key.endswith("._target_")} | new
    earlier = {} if "profile" in new else _read_chosen(conf / CHOSEN)
    chosen = {key: value for key, value in earlier.items() if key.split(".")[0] not in new} | new
    if "data.train" in chosen and chosen.get("profile") not in _WITH_A_PAPERS_TESTS:
        chosen.setdefault("data.test", "${data.train}")
    for group, options in groups.items():
        if group in chosen and chosen[group] not in options:
            raise InputError(f"{group}={chosen[group]}: choose from {', '.join(options)}")
    if "model.name" in chosen and chosen.get("model") != "hub":
        raise InputError("model.name: add model=hub, or another model's revision would be used")
    try:
        document = OmegaConf.create()
        if choices := [{f"override /{key}": chosen[key]} for key in chosen if key in groups]:
            document.defaults = choices
        for key, value in chosen.items():
            if key not in groups:
                OmegaConf.update(document, key, value)
        chosen_yaml = _HEADER + OmegaConf.to_yaml(document)
        with TemporaryDirectory() as scratch:
            shutil.copytree(conf, scratch, dirs_exist_ok=True)
            (Path(scratch) / CHOSEN).write_text(chosen_yaml, encoding="utf-8")
            with initialize_config_dir(scratch, version_base=None):
                composed = compose("config")
        if missing := OmegaConf.missing_keys(composed):
            raise MissingSettingsError(sorted(missing))
        values = OmegaConf.to_container(composed, resolve=True)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise InputError(f"{conf}: {error}") from None
    config = parse_config(values, "settings")
    return Composition(config, chosen, OmegaConf.to_yaml(composed, resolve=True), chosen_yaml)


def settings_here(overrides: Sequence[str]) -> Config:
    """This project's or, outside any, `quick`'s. The overrides do not stay in force."""
    if not is_project():
        return compose_settings(PACKAGE / CONF, ["profile=quick", *overrides]).config
    return compose_settings(CONF, overrides).config if overrides else load_config(PARAMS)


def _parse(overrides: Sequence[str]) -> dict[str, Any]:
    parsed: dict[str, Any] = {}
    for text in overrides:
        key, equals, value = text.partition("=")
        try:
            override = OverridesParser.create().parse_override(text)
        except HydraException:
            if not (equals and re.fullmatch(r"[\w.]+", key)):
                raise InputError(f"{key}: write an override as key=value") from None
            parsed[key] = value  # text that Hydra takes only in quotes, such as données.jsonl
            continue
        if override.is_delete() or override.is_sweep_override():
            raise InputError(f"{key}: an override must give exactly one value; quote a comma")
        parsed[override.key_or_group] = override.value()
    return parsed


def _read_chosen(path: Path) -> dict[str, Any]:
    document = read_yaml(path) or {}
    choices = {
        key.removeprefix("override /"): option
        for entry in document.pop("defaults", [])
        for key, option in entry.items()
    }
    return choices | flatten(document)
