"""The one meaning of stale: a stage's settings, its inputs or its code have changed.

DVC, checkpoints, comparisons and the evaluation's journal all take a stage's code from the
packages that the shipped `dvc.yaml` lists for it.
"""

import inspect
import pkgutil
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, field_validator

from diagtree.utils.files import files_under, read_yaml, sha256
from diagtree.utils.settings import Custom, Settings, flatten
from diagtree.utils.store import key_for

PACKAGE = Path(__file__).parents[1]
SHIPPED_GRAPH = PACKAGE / "stages.yaml"
"""The repository's `dvc.yaml`, under a name that DVC does not take for a second pipeline."""
CODE_FOLDERS = ("src/diagtree/", "flows/", "tasks/")
USERS_PATHS = ("model.path", "teacher.path", "lab.path", "judge.synonyms")
"""The settings that name a file or a folder to read."""

CARD, ABOUT, TRAINED_ON = "README.md", "diagtree.json", "trained_on.txt"
"""In an exported model's folder. They describe the model, and are no part of what it computes."""

# These set the pace of the work, and may be changed to get past an outage.
_PACING = re.compile(
    r"threads|judge\.cache|.*\.(concurrency|max_failed_share|timeout|retries|api_key_env|cache_gb)"
)


class Fingerprint(BaseModel):
    """Files are given by their checksums."""

    settings: dict[str, Any]
    data: dict[str, str]
    code: dict[str, str]

    @field_validator("settings")
    @classmethod
    def _without_pacing(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in settings.items() if not _PACING.fullmatch(key)}

    @property
    def key(self) -> str:
        return key_for(self.model_dump())

    def changes_since(self, then: Self) -> dict[str, str]:
        """What has changed, in words, under the name of each setting or file."""
        changes = {}
        for key in sorted(then.settings | self.settings):
            if (before := then.settings.get(key)) != (after := self.settings.get(key)):
                changes[key] = f"{key} was {before!s:.40} and is {after!s:.40}"
        old, new = then.data | then.code, self.data | self.code
        return changes | {n: f"{n} has changed" for n in old | new if old.get(n) != new.get(n)}


def fingerprint(
    stage: str, settings: Settings, inputs: Iterable[Path] | None = None
) -> Fingerprint:
    """The inputs are by default the earlier stages' outputs that it depends on.

    The files and the modules that the settings name count too. What describes a model does not.
    """
    values = flatten(settings.model_dump(mode="json"))
    if inputs is None:
        inputs = [Path(dep) for dep in _dependencies(stage) if dep.startswith("outputs/")]
    paths = [*inputs, *(Path(values[key]) for key in USERS_PATHS if values.get(key))]
    files = [file for path in paths for file in files_under(path)]
    files = [file for file in files if file.name not in (CARD, ABOUT, TRAINED_ON)]
    code = code_of(stage)
    for _, section in settings:
        if isinstance(section, Custom):
            module = Path(inspect.getfile(pkgutil.resolve_name(section.target)))
            code[module.name] = sha256(module)
    return Fingerprint(settings=values, data={str(file): sha256(file) for file in files}, code=code)


def code_of(stage: str) -> dict[str, str]:
    """The installed files that the stage runs."""
    listed = [dep for dep in _dependencies(stage) if dep.startswith(CODE_FOLDERS)]
    paths = [PACKAGE / dep.removeprefix(CODE_FOLDERS[0]) for dep in listed]
    return {str(f.relative_to(PACKAGE)): sha256(f) for path in paths for f in files_under(path)}


@cache
def shipped_stages() -> Mapping[str, Any]:
    return dict(read_yaml(SHIPPED_GRAPH)["stages"])


def _dependencies(stage: str) -> list[str]:
    return list(shipped_stages()[stage]["deps"])
