"""Composes `params.yaml` from the package's defaults, the project's `conf/` and the overrides.

Overrides are kept in `conf/chosen.yaml`, and the order of the layers in `conf/layers.yaml`. DVC
composes those same files under `dvc exp run`, so every route sees the same settings.
"""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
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
from diagtree.env.exported import read_about
from diagtree.ops.layout import CHOSEN, CONF, LAYERS, OWN, PARAMS, is_project, new_file
from diagtree.ops.upgrade import upgrade_conf
from diagtree.utils.errors import InputError
from diagtree.utils.files import read_text, read_yaml, replace_text
from diagtree.utils.fingerprint import ABOUT, PACKAGE
from diagtree.utils.settings import flatten, nested
from diagtree.utils.terminal import notify, printable

_DEFAULTS = PACKAGE / CONF
_read_default = cache(read_yaml)
_WITH_A_PAPERS_TESTS = ("atpo_paper", "atpo_one_gpu", "diaggym_paper")
Overrides = Sequence[str] | Mapping[str, Any]
"""As they are typed, or as values by their keys."""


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
    sources: dict[str, str]
    """For each setting, the file that its value comes from."""
    files: dict[Path, str]
    """What to write into the project, to put it in force."""

    def put_in_force(self) -> None:
        for path, text in self.files.items():
            replace_text(path, text)


def compose_settings(conf: Path | None, overrides: Overrides) -> Composition:
    """Adds `overrides` to those in force in a project's `conf`, and checks the result.

    It writes nothing there. Without a `conf`, it starts from the defaults.
    """
    with TemporaryDirectory() as scratch:
        (copy := Path(scratch)).joinpath(OWN).touch()
        if conf:
            shutil.copytree(conf, copy, dirs_exist_ok=True)
        try:
            upgrade_conf(copy)
            return _compose(copy, overrides)
        except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
            raise InputError(f"{CONF}: {error}".replace(scratch, str(CONF))) from None
        except InputError as error:
            error.args = tuple(str(part).replace(scratch, str(CONF)) for part in error.args)
            raise


def settings_here(overrides: Sequence[str]) -> Config:
    """This project's or, outside any, `quick`'s. The overrides do not stay in force."""
    if is_project() and not overrides:
        return load_config(PARAMS)
    return compose_settings(CONF if is_project() else None, overrides).config


def with_protocol_of(model: Path, config: Config, overrides: Sequence[str]) -> Config:
    """The settings that the model was trained with take the place of those not overridden."""
    if not (about := read_about(model)):
        return config
    values = flatten(config.model_dump())
    given = ["consult.answer" if key == "answer" else key for key in _parse(overrides)]
    own = {
        key: value
        for key, value in about.protocol.settings().items()
        if value != values.get(key) and not any(f"{key}.".startswith(f"{one}.") for one in given)
    }
    if not own:
        return config
    notify(f"{model} brings its own {', '.join(own)}")
    sections = nested({k: v for k, v in values.items() if k.startswith("consult.")} | own)
    return parse_config(config.model_dump() | sections, str(model / ABOUT))


def describe_settings(overrides: Sequence[str]) -> Iterator[str]:
    composition = compose_settings(CONF if is_project() else None, overrides)
    values = flatten(composition.config.model_dump(exclude={"watch"}))
    for key, value in sorted(values.items(), key=lambda item: ("." in item[0], item[0])):
        setting = printable(f"{key}={json.dumps(value, ensure_ascii=False)}")
        source = composition.sources.get(key, "diagtree's defaults.yaml")
        source = "an override" if source == str(CONF / CHOSEN) else source
        yield f"{setting if len(setting) <= 64 else f'{setting:.61}...':64}  {source}"


def _compose(conf: Path, overrides: Overrides) -> Composition:
    groups = groups_in(conf)
    chosen = _in_force(conf, groups, overrides)
    document = OmegaConf.create()
    if choices := [{f"override /{key}": chosen[key]} for key in chosen if key in groups]:
        document.defaults = choices
    for key in [key for key in chosen if key not in groups]:
        OmegaConf.update(document, key, chosen[key])
    files = {name: new_file(CONF / name) for name in (CHOSEN, LAYERS)}
    files[CHOSEN] += OmegaConf.to_yaml(document)
    for name, text in files.items():
        (conf / name).write_text(text, encoding="utf-8")
    with initialize_config_dir(str(conf), version_base=None):
        composed = compose(Path(LAYERS).stem, return_hydra_config=True)
    sources, kept = _trace(conf, composed.hydra.runtime.choices)
    composed = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    if kept:
        edits = OmegaConf.to_yaml(nested(kept))
        files[LAYERS] += f"# Your edits to a choice's file, which win over tuned values.\n{edits}"
        composed.merge_with(nested(kept))
    if missing := OmegaConf.missing_keys(composed):
        raise MissingSettingsError(sorted(missing))
    config = parse_config(OmegaConf.to_container(composed, resolve=True), "settings")
    written = {CONF / name: text for name, text in files.items()}
    written[PARAMS] = OmegaConf.to_yaml(composed, resolve=True)
    return Composition(config, chosen, sources, written)


def groups_in(conf: Path) -> dict[str, list[str]]:
    """The options of each choice, ours and the project's."""
    groups = defaultdict(set)
    for path in [*_DEFAULTS.glob("*/*.yaml"), *conf.glob("*/*.yaml")]:
        groups[path.parent.name].add(path.stem)
    return {name: sorted(groups[name]) for name in groups.keys() - {"sets", "tuned"}}


def _in_force(conf: Path, groups: dict[str, list[str]], overrides: Overrides) -> dict[str, Any]:
    """Choosing a profile drops the earlier overrides, and any other choice those under it.

    Giving a `_target_` chooses its group's `custom`. Giving only `data.train` holds the test cases
    out from it.
    """
    new = dict(overrides) if isinstance(overrides, Mapping) else _parse(overrides)
    new = {key.split(".")[0]: "custom" for key in new if key.endswith("._target_")} | new
    earlier = {} if "profile" in new else _read_chosen(conf / CHOSEN)
    chosen = {key: value for key, value in earlier.items() if key.split(".")[0] not in new} | new
    own = _values_in(conf / OWN)
    tests_given = "data.test" in own or chosen.get("profile") in _WITH_A_PAPERS_TESTS
    if "data.train" in chosen and not tests_given:
        chosen.setdefault("data.test", "${data.train}")
    if chosen.get("profile") == "mz10" and _needs_atpo_plus(_read_chosen(conf / OWN) | chosen):
        chosen["algorithm"] = "atpo_plus"
    for group, options in groups.items():
        if group in chosen and chosen[group] not in options:
            raise InputError(f"{group}={chosen[group]}: choose from {', '.join(options)}")
        if group in own:
            raise InputError(
                f"{CONF / OWN}: {group} is a choice: list `- override /{group}: {own[group]}` "
                "under `defaults:`"
            )
    if "model.name" in chosen and chosen.get("model") != "hub":
        raise InputError("model.name: add model=hub, or another model's revision would be used")
    return chosen


def _needs_atpo_plus(settings: Mapping[str, Any]) -> bool:
    """Commands for version 1, where `mz10` ran ATPO+, set that one's keys without choosing it."""
    old, new = (_values_in(_DEFAULTS / f"algorithm/{n}.yaml") for n in ("atpo_plus", "belief_tree"))
    return "algorithm" not in settings and bool(settings.keys() & (old.keys() - new.keys()))


def _trace(conf: Path, choices: Mapping[str, str | None]) -> tuple[dict[str, str], dict[str, Any]]:
    """Where each value comes from, and the user's edits that a tuned file would have hidden."""
    order = [next(iter(entry)).split()[-1] for entry in _entries(_DEFAULTS / "defaults.yaml", dict)]
    chosen = [f"{group}/{choices[group]}.yaml" for group in order if choices.get(group)]
    sources: dict[str, str] = {}
    edits: dict[str, Any] = {}
    kept: dict[str, Any] = {}
    for name in [
        part for one in ["defaults.yaml", *chosen, OWN, CHOSEN] for part in _parts(conf, one)
    ]:
        ours, is_own = _values_in(_DEFAULTS / name), (conf / name).is_file()
        for key, value in (_values_in(conf / name) if is_own else ours).items():
            if key in edits and not is_own and name.startswith("tuned/"):
                kept[key] = edits[key]
                continue
            sources[key] = str(CONF / name) if is_own else f"diagtree's {name}"
            edits.pop(key, None)
            kept.pop(key, None)
            if is_own and (key, value) not in ours.items():
                edits[key] = value
    return sources, kept


def _parts(conf: Path, name: str) -> list[str]:
    """The files that a file includes, and then itself."""
    path = conf / name if (conf / name).is_file() else _DEFAULTS / name
    included = [
        str(Path(name).with_name(f"{one}.yaml")) for one in _entries(path, str) if one != "_self_"
    ]
    return [*(part for one in included for part in _parts(conf, one)), name]


def _document(path: Path) -> dict[str, Any]:
    read = _read_default if path.is_relative_to(_DEFAULTS) else read_yaml
    if not isinstance(document := (read(path) if path.is_file() else None) or {}, dict):
        raise InputError(f"{path}: expected settings, as `key: value`")
    return document


def _entries(path: Path, kind: type) -> list[Any]:
    return [entry for entry in _document(path).get("defaults") or [] if isinstance(entry, kind)]


def _values_in(path: Path) -> dict[str, Any]:
    """By their whole keys. A choice's file holds its own section, unless it says otherwise."""
    values = {key: value for key, value in _document(path).items() if key != "defaults"}
    in_group = values and (_DEFAULTS / path.parent.name).is_dir()
    is_section = in_group and "@package _global_" not in read_text(path)
    return flatten(values, f"{path.parent.name}." if is_section else "")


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
    choices = {
        key.removeprefix("override /"): option
        for entry in _entries(path, dict)
        for key, option in entry.items()
    }
    return choices | _values_in(path)
