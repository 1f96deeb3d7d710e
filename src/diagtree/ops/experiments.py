"""DVC's experiments: finding one by its name, and keeping the settings of one that was applied."""

from pathlib import Path

import yaml

from diagtree.ops.git import attempt, commit_at
from diagtree.ops.layout import PARAMS, STATE
from diagtree.ops.repeating import overrides_for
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
    if not (commit := commit_at(_APPLIED)):
        return
    mark = _mark(commit)
    if _KEPT.is_file() and _KEPT.read_text(encoding="utf-8") == mark:
        return
    applied = flatten(yaml.safe_load(attempt("show", f"{commit}:./{PARAMS}").stdout) or {})
    replace_text(_KEPT, mark)
    if not PARAMS.is_file() or applied != flatten(read_yaml(PARAMS)):
        return
    try:
        overrides, composition = overrides_for(applied)
    except InputError as error:
        raise InputError(
            f"the settings of the applied experiment cannot be kept ({error}). Use `dvc repro`, as "
            "the next `diagtree run` will drop them"
        ) from None
    composition.put_in_force()
    if overrides:
        notify(f"The applied experiment's {', '.join(overrides)} stay in force, as overrides")


def _mark(commit: str) -> str:
    """It differs if the same experiment is applied again."""
    file = attempt("rev-parse", "--git-path", _APPLIED).stdout.strip()
    return f"{commit} {Path(file).stat().st_mtime_ns if Path(file).exists() else 0}"
