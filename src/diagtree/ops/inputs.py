"""Refusing now what would otherwise stop a later stage."""

import json
import re
import shutil
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from diagtree.config import STAGES, Config
from diagtree.data.hub import HubSet, is_on_hub
from diagtree.data.names import load_names
from diagtree.env.patients import Patient
from diagtree.env.reward import Reward
from diagtree.models.config import HubModel
from diagtree.ops.dvc_commands import dvc
from diagtree.ops.layout import CONF, OUTPUTS
from diagtree.rl.algorithm import Algorithm
from diagtree.utils.errors import DiagtreeError, InputError
from diagtree.utils.files import read_text, replace_text
from diagtree.utils.fingerprint import PACKAGE
from diagtree.utils.provenance import weights_hash
from diagtree.utils.settings import Custom, build
from diagtree.utils.terminal import notify

_INTERFACES = {"algorithm": Algorithm, "reward": Reward, "patient": Patient}
_SPLITS = ("train", "valid", "test")
_MODEL_PATHS = ("model.path", "lab.path")
_EARLIER = Path("models")
_NAMES_HUB_SET = re.compile(r"""(data\.(?:train|valid|test))=['"]?(hf:[^'"]*)['"]?""")


def pin_hub_sets(overrides: Sequence[str]) -> list[str]:
    """DVC depends on files, so a hub set's name becomes a recipe that holds its present commit."""
    pinned = []
    for override in overrides:
        if named := _NAMES_HUB_SET.fullmatch(override):
            hub = HubSet.named(named[2])
            owner = hub.repository.split("/")[0]
            recipe = CONF / "sets/hub" / owner / hub.revision / f"{hub.set_name}.yaml"
            replace_text(recipe, f"kind: hub\nname: {json.dumps(str(hub.pinned()))}\n")
            override = f"{named[1]}={recipe}"
        pinned.append(override)
    return pinned


def keep_earlier_models(overrides: Sequence[str]) -> list[str]:
    """A model among this project's outputs would be written over by the run that starts from it.
    The override is given a copy, which DVC tracks."""
    kept = []
    for override in overrides:
        key, _, value = override.partition("=")
        model = Path(value.strip("'\""))
        if key in _MODEL_PATHS and _is_an_output(model) and (model / "config.json").is_file():
            copy = _EARLIER / f"{model.resolve().parent.name}-{weights_hash(model)[:12]}"
            shutil.copytree(model, copy, dirs_exist_ok=True)
            if not dvc("add", "--quiet", str(copy)):
                raise DiagtreeError("`dvc add` failed; the cause is above")
            notify(f"{key}: a run writes over {model}, so it starts from a copy, {copy}")
            override = f"{key}={copy}"
        kept.append(override)
    return kept


def _is_an_output(path: Path) -> bool:
    return any(path.resolve().is_relative_to((OUTPUTS / stage).resolve()) for stage in STAGES)


def check_inputs(config: Config) -> None:
    data = {f"data.{split}": getattr(config.data, split) for split in _SPLITS}
    for key, path in (data | config.users_paths()).items():
        if _is_an_output(Path(path)) and Path(path).exists():
            raise InputError(f"{key}: a run writes over {path}; copy it out of {OUTPUTS} first")
    for split in _SPLITS:
        if is_on_hub(name := getattr(config.data, split)):
            raise InputError(
                f"data.{split}: a run needs a file here. `diagtree run data.{split}={name}` "
                f"writes one into {CONF}/sets/hub, which you can then name"
            )
    add_shipped_sets(config)
    check_data_files(config)
    check_own_parts(config)
    config.engine.check_installed()
    check_cluster(config)


def add_shipped_sets(config: Config) -> None:
    """A project that an earlier release made lacks the recipes that have been added since."""
    for path in (Path(getattr(config.data, split)) for split in _SPLITS):
        if path.parent == CONF / "sets" and not path.exists() and (PACKAGE / path).is_file():
            replace_text(path, read_text(PACKAGE / path))
            notify(f"Added diagtree's {path} to this project")


def check_data_files(config: Config) -> None:
    for split in _SPLITS:
        if not (is_on_hub(path := getattr(config.data, split)) or Path(path).is_file()):
            raise InputError(f"data.{split}: there is no file {path}")


def check_own_parts(config: Config) -> None:
    """The user's folders, files and classes."""
    for key, path in config.users_paths().items():
        is_model = key in _MODEL_PATHS
        if not (Path(path).is_dir() if is_model else Path(path).is_file()):
            raise InputError(f"{key}: there is no {'folder' if is_model else 'file'} {path}")
    load_names(config.judge.synonyms)
    if isinstance(config.model, HubModel) and Path(config.model.name).is_dir():
        raise InputError(f"for a folder, use model=local model.path={config.model.name}")
    for section, interface in _INTERFACES.items():
        if isinstance(chosen := getattr(config, section), Custom):
            build(section, chosen, interface)


def check_cluster(config: Config) -> None:
    if config.cluster.kind == "ray" and find_spec("ray") is None:
        raise InputError("cluster=ray needs Ray, which is not installed: add the extra `ray`")
