"""Finished runs, kept under all that they depend on, so that a comparison can be continued."""

import re
import shutil
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from pydantic import ValidationError

from diagtree.config import EvaluateStage, TrainStage
from diagtree.eval.journal import stamp
from diagtree.ops.comparison.plan import Trial
from diagtree.ops.comparison.trial import Finished
from diagtree.ops.layout import CASES, SFT, WORLD_MODEL
from diagtree.utils.files import sha256
from diagtree.utils.settings import source_files
from diagtree.utils.store import key_for

_RESULT = "result.json"


def _digests(paths: Iterable[Path]) -> list[str]:
    return [sha256(path) for path in sorted(paths) if path.is_file()]


class Archive:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        inputs = [*CASES.rglob("*"), *SFT.glob("model/*"), *WORLD_MODEL.glob("model/*")]
        code = Path(str(files("diagtree"))).rglob("*.py")
        self._shared = key_for(_digests(inputs), _digests(code))
        self._keys: dict[str, str] = {}

    def folder_of(self, trial: Trial) -> Path:
        """It does not change if the user edits a file while the comparison runs."""
        settings = [trial.config.part(part).model_dump() for part in (TrainStage, EvaluateStage)]
        if (asked := key_for(settings, trial.tokens, trial.split)) not in self._keys:
            read = [stamp(Path(path)) for _, path in trial.config.users_paths().values()]
            code = _digests(source_files(trial.config))
            self._keys[asked] = key_for(self._shared, asked, read, code)
        preset = re.split(r"\W", trial.name)[0]
        return self._folder / f"{preset}-seed{trial.seed}-{self._keys[asked][:12]}"

    def recall(self, trial: Trial) -> Finished | None:
        """None if the run did not finish, or its record was cut short."""
        try:
            return Finished.model_validate_json((self.folder_of(trial) / _RESULT).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def make_room(self, trial: Trial) -> Path:
        """An empty folder for the run's model, trees and curves."""
        shutil.rmtree(folder := self.folder_of(trial), ignore_errors=True)
        folder.mkdir(parents=True)
        return folder

    def keep(self, trial: Trial, finished: Finished) -> None:
        (self.folder_of(trial) / _RESULT).write_text(finished.model_dump_json(), encoding="utf-8")
