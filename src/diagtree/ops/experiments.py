"""DVC's experiments: finding one by its name, and keeping the settings of one that was applied."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from diagtree.ops.compose import Composition, compose_settings, groups_in
from diagtree.ops.git import attempt, commit_at
from diagtree.ops.layout import CONF, PARAMS, STATE
from diagtree.utils.errors import InputError
from diagtree.utils.files import read_yaml, replace_text
from diagtree.utils.settings import flatten
from diagtree.utils.terminal import notify

_APPLIED = "refs/exps/exec/EXEC_APPLY"
_KEPT = STATE / "experiment-kept"


def commit_of(name: str) -> str:
    """Of the newest experiment with that name, or else of a git revision. Empty if neither."""
    listing = ["for-each-ref", "--sort=-committerdate", "--format=%(objectname) %(refname)"]
    for line in attempt(*listing, "refs/exps/??/**").stdout.splitlines():
        commit, reference = line.split()
        if reference.split("/", 4)[-1] == name:
            return commit
    return "" if name.startswith("-") else commit_at(f"{name}^{{commit}}")


def keep_applied_experiment() -> None:
    """`dvc exp apply` changes only `params.yaml`. Once, its values become overrides."""
    commit = commit_at(_APPLIED)
    if not commit or (_KEPT.is_file() and _KEPT.read_text(encoding="utf-8") == _mark(commit)):
        return
    applied = flatten(yaml.safe_load(attempt("show", f"{commit}:./{PARAMS}").stdout) or {})
    if PARAMS.is_file() and applied == flatten(read_yaml(PARAMS)):
        overrides, composition = _overrides_for(applied)
        for path, text in composition.files.items():
            replace_text(path, text)
        if overrides:
            notify(f"The applied experiment's {', '.join(overrides)} stay in force, as overrides")
    replace_text(_KEPT, _mark(commit))


def _mark(commit: str) -> str:
    """It differs if the same experiment is applied again."""
    file = attempt("rev-parse", "--git-path", _APPLIED).stdout.strip()
    return f"{commit} {Path(file).stat().st_mtime_ns if Path(file).exists() else 0}"


def _overrides_for(wanted: Mapping[str, Any]) -> tuple[dict[str, Any], Composition]:
    """First the choices, such as the algorithm, and then the values that still differ."""
    groups, overrides = groups_in(CONF), dict[str, Any]()
    for key, value in _lacking(wanted, compose_settings(CONF, [])).items():
        if value in groups.get(group := key.removesuffix(".kind"), []):
            overrides[group] = value
    try:
        lacking = _lacking(wanted, compose_settings(CONF, overrides))
        overrides |= {key: value for key, value in lacking.items() if not key.startswith("watch.")}
        return overrides, compose_settings(CONF, overrides)
    except InputError as error:
        raise InputError(
            f"the settings of the applied experiment cannot be kept ({error}). Name the profile "
            "and give them as overrides, or use `dvc repro`"
        ) from None


def _lacking(wanted: Mapping[str, Any], composition: Composition) -> dict[str, Any]:
    composed = flatten(yaml.safe_load(composition.files[PARAMS]))
    return {key: value for key, value in wanted.items() if (key, value) not in composed.items()}
