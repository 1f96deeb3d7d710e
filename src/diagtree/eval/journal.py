"""Each outcome, kept as it ends, so that an interrupted evaluation continues."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from diagtree.env.usage import Meter
from diagtree.eval.transcripts import Outcome
from diagtree.utils.store import Store, key_for

_ENTRY = "entry/"


class Attempt(BaseModel):
    """One sample of one case."""

    outcome: Outcome
    usage: Meter
    seconds: float
    """Since the attempt before it ended, so that they sum to the time taken."""


def folder_lock(folder: Path) -> FileLock:
    """Held while the folder is written, as several commands may share it."""
    return FileLock(folder / ".lock")


@dataclass(frozen=True)
class Journal:
    """One model's part of the folder's file. That is never held open: another may delete it."""

    folder: Path
    model: str

    def kept(self, line: str) -> dict[str, Attempt]:
        with self._store() as store:
            found = store.under(start := f"{self._prefix}{line}/")
        return {k.removeprefix(start): Attempt.model_validate_json(v) for k, v in found.items()}

    def keep(self, line: str, task: str, attempt: Attempt) -> None:
        with self._store() as store:
            store.replace(f"{self._prefix}{line}/{task}", attempt.model_dump_json())

    def forget(self) -> None:
        with self._store() as store:
            store.drop(self._prefix)
            if not store.under(_ENTRY):
                store.path.unlink()

    @property
    def _prefix(self) -> str:
        return f"{_ENTRY}{key_for(self.model)}/"

    @contextmanager
    def _store(self) -> Iterator[Store]:
        with folder_lock(self.folder), closing(Store(self.folder / "progress.sqlite")) as store:
            yield store
