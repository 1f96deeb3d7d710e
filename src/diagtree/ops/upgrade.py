"""Bringing a project of version 1 up to date. Each step may be repeated after a kill."""

import io
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from diagtree.data.config import DataConfig
from diagtree.data.splits import held_out_splits, pin_splits
from diagtree.ops.dvc_commands import as_locked, configure, locked_params
from diagtree.ops.layout import (
    CASES,
    CHOSEN,
    CONF,
    LAYERS,
    OWN,
    SOURCE,
    STAGE_GRAPH,
    STATE,
    new_file,
)
from diagtree.ops.project import depend_on_installed_code
from diagtree.utils.errors import DiagtreeError, InputError
from diagtree.utils.files import read_json, read_yaml, replace_text, sha256
from diagtree.utils.settings import flatten, nested
from diagtree.utils.terminal import notify

_RELEASED = Path(__file__).with_name("version_1_conf.json")
_SPLITS_KEPT = STATE / "splits-kept"


def upgrade_project() -> None:
    """The caller owns the folder."""
    if SOURCE.is_dir() and not (SOURCE / "conf/defaults.yaml").is_file():
        raise InputError(f"{SOURCE} is older than the installed diagtree; pull the newer source")
    _keep_splits()
    if (CONF / LAYERS).exists() and not _copy_of_defaults(CONF):
        return
    if not (backup := STATE / "conf-version-1").exists():
        shutil.copytree(CONF, backup)
    edited = upgrade_conf(CONF)
    configure("hydra.config_name", Path(LAYERS).stem)
    if not SOURCE.is_dir():
        _upgrade_graph()
    replace_text(CONF / LAYERS, new_file(CONF / LAYERS))
    notify(
        f"Upgraded this project: {CONF} now holds only your own settings, and diagtree has the "
        f"defaults. Commit the changes. A copy of what it held is in {backup}."
    )
    if edited:
        notify(f"Your edits now win over the profile and tuned values: {', '.join(edited)}")


def _keep_splits() -> None:
    """Once, where the last `prepare` did not yet hold cases out by their own lots."""
    locked = locked_params("prepare").get("data")
    if not locked or "valid_share" in locked or _SPLITS_KEPT.exists():
        return
    config = DataConfig(**locked)
    try:
        if (CASES / "summary.json").exists():
            pin_splits(config, CASES)
        elif held_out_splits(config):
            with as_locked(CASES) as prepared:
                pin_splits(config, prepared)
    except DiagtreeError as cause:
        notify(f"warning: the held-out cases cannot be kept on their sides, and may move: {cause}")
    replace_text(_SPLITS_KEPT, "")


def upgrade_conf(conf: Path) -> list[str]:
    """Version 1 held a copy of every default. This leaves the user's edits, and names them.

    In a clone, git has already removed the rest, but the user may have kept their `config.yaml`.
    """
    released, edits = read_json(_RELEASED), {}
    files = {} if (conf / LAYERS).exists() else released["sha256"]
    if document := _copy_of_defaults(conf):
        for name in files:
            if name.startswith("tuned/") and not (conf / name).exists():
                replace_text(
                    conf / name, "# @package _global_\n# Keeps diagtree's from applying.\n"
                )
        choices = _own_choices(document.pop("defaults"), released["config"]["defaults"])
        before = flatten(released["config"]).items()
        edits = dict(item for item in flatten(document).items() if item not in before)
        own = ({"defaults": choices} if choices else {}) | nested(edits)
        text = yaml.safe_dump(own, sort_keys=False, allow_unicode=True) if own else ""
        replace_text(conf / OWN, new_file(CONF / OWN) + text)
    for name, digest in files.items():
        if "mz10" in name and _runs_mz10(conf):  # ours is now another recipe, for another model
            continue
        if (path := conf / name).is_file() and sha256(path) == digest:
            path.unlink()
            with suppress(OSError):  # unless it has files of the user's
                path.parent.rmdir()
    return list(edits)


def _runs_mz10(conf: Path) -> bool:
    documents = [read_yaml(conf / name) for name in (OWN, CHOSEN) if (conf / name).exists()]
    lists = [one.get("defaults") or [] for one in documents if isinstance(one, dict)]
    return any({"override /profile": "mz10"} in entries for entries in lists)


def _copy_of_defaults(conf: Path) -> dict[str, Any]:
    """The user's `config.yaml`, if it is of version 1."""
    document = read_yaml(conf / OWN) if (conf / OWN).exists() else None
    entries = document.get("defaults") if isinstance(document, dict) else None
    return dict(document or {}) if isinstance(entries, list) and "chosen" in entries else {}


def _own_choices(entries: list[Any], shipped: list[Any]) -> list[Any]:
    """The user's additions to the list, and then their changes, as overrides of ours."""
    ours, theirs = (
        {
            group: option
            for entry in one
            if isinstance(entry, dict)
            for group, option in entry.items()
        }
        for one in (shipped, entries)
    )
    changed = [group for group in ours if theirs.get(group) != ours[group]]
    added = [
        e for e in entries if e not in shipped and not (isinstance(e, dict) and e.keys() & ours)
    ]
    overrides = [{f"override /{group.split()[-1]}": theirs.get(group)} for group in changed]
    return [*added, "_self_", *overrides] if added else overrides


def _upgrade_graph() -> None:
    """The user's own stages and comments stay."""
    from ruamel.yaml import YAML

    graph, text = (editor := YAML()).load(STAGE_GRAPH), io.StringIO()
    depend_on_installed_code(graph["stages"])
    editor.width = 100
    editor.dump(graph, text)
    replace_text(STAGE_GRAPH, text.getvalue())
