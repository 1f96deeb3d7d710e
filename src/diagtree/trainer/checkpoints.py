"""Checkpoints: a folder for each, which appears whole or not at all, and holds no pickle."""

import os
import shutil
import tarfile
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from diagtree.utils import stopping
from diagtree.utils.errors import DiagtreeError
from diagtree.utils.files import Listing, listing, sha256
from diagtree.utils.fingerprint import Fingerprint

WriteState = Callable[[Path], None]
"""It puts the trained weights and the optimisers' state in that folder."""

MANIFEST, _PROGRESS, _OUTPUTS = "manifest.json", "progress.json", "outputs.tar"
_LARGE, _LARGE_BYTES = "large.tar", 2**23


class Manifest(BaseModel):
    version: Literal[1, 2] = 2
    """Version 1 named its code by files that no longer exist."""
    step: int
    """Rounds or optimiser steps done."""
    steps: int
    """In all, as was planned then."""
    run: Annotated[str, Field(pattern=r"^\w+$")]
    """The same in all the checkpoints that continue one start."""
    origin: Fingerprint
    files: dict[Annotated[str, Field(pattern=r"^\w+\.\w+$")], str]


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    manifest: Manifest

    def damaged_files(self) -> list[str]:
        return [
            name
            for name, digest in self.manifest.files.items()
            if not ((self.folder / name).is_file() and sha256(self.folder / name) == digest)
        ]

    def progress(self) -> bytes:
        return (self.folder / _PROGRESS).read_bytes()

    def restore_outputs(self, folder: Path) -> None:
        """What the stage had written by then. DVC removes it before it runs a stage again."""
        for name in self.manifest.files.keys() & {_OUTPUTS, _LARGE}:
            with tarfile.open(self.folder / name) as archive:
                archive.extractall(folder, filter="data")


def step_name(step: int) -> str:
    return f"step-{step:07d}"


def outdated(names: Iterable[str], newest: str, keep: int) -> list[str]:
    """Any after the newest stay: they are those of a longer run with the same settings."""
    return sorted(name for name in names if name <= newest)[:-keep]


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@dataclass
class Checkpoints:
    """Those of one stage with one origin."""

    folder: Path
    outputs: Path
    """The stage's own folder."""
    origin: Fingerprint
    run: str
    every: int
    keep: int
    start: Checkpoint | None = None
    """The one to continue from."""
    on_saved: Callable[[Checkpoint], None] = lambda _: None
    _newest: Checkpoint | None = field(default=None, init=False)
    _last_two: deque[tuple[Listing, Checkpoint]] = field(
        default_factory=lambda: deque(maxlen=2), init=False
    )
    """With the large outputs that each holds."""

    @property
    def newest(self) -> Checkpoint | None:
        return self._newest or self.start

    @property
    def saved_step(self) -> int:
        return self.newest.manifest.step if self.newest else 0

    def is_due(self, step: int, steps: int) -> bool:
        return step % self.every == 0 or step == steps or stopping.requested()

    def save(self, step: int, steps: int, progress: bytes, state: WriteState) -> None:
        """Older ones are removed only once this one is on the disk."""
        partial, folder = self.folder / "partial", self.folder / step_name(step)
        try:
            shutil.rmtree(partial, ignore_errors=True)
            large = {k: v for k, v in listing(self.outputs).items() if v.size > _LARGE_BYTES}
            files = self._write(partial, progress, state, large)
            manifest = Manifest(
                step=step, steps=steps, run=self.run, origin=self.origin, files=files
            )
            (partial / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
            for path in (*partial.iterdir(), partial):
                _sync(path)
            self._remove(folder)  # a damaged one
            partial.rename(folder)
            _sync(self.folder)
        except OSError as error:
            shutil.rmtree(partial, ignore_errors=True)
            kept = f"; the next run continues from {self.newest.folder}" if self.newest else ""
            raise DiagtreeError(f"{folder}: cannot save the checkpoint: {error}{kept}") from None
        self._newest = Checkpoint(folder, manifest)
        self._last_two.append((large, self._newest))
        self.on_saved(self._newest)
        names = [path.name for path in self.folder.glob("step-*")]
        for name in outdated(names, folder.name, self.keep):
            self._remove(self.folder / name)

    def _write(
        self, folder: Path, progress: bytes, state: WriteState, large: Listing
    ) -> dict[str, str]:
        folder.mkdir(parents=True)
        (folder / _PROGRESS).write_bytes(progress)
        state(folder)
        self._archive(listing(self.outputs).keys() - large.keys(), folder / _OUTPUTS)
        known = self._link_large(folder, large)
        if large and not known:
            self._archive(large, folder / _LARGE)
        files = sorted(folder.iterdir())
        return {path.name: known.get(path.name) or sha256(path) for path in files}

    def _archive(self, names: Iterable[Path], path: Path) -> None:
        with tarfile.open(path, "w") as archive:
            for name in sorted(names):
                archive.add(self.outputs / name, name)

    def _link_large(self, folder: Path, large: Listing) -> dict[str, str]:
        """To the archive of the checkpoint before last, if they have not changed. Neighbours
        share no file, so that one can stand in for the other if it is damaged."""
        if large and len(self._last_two) == 2 and self._last_two[0][0] == large:
            earlier = self._last_two[0][1]
            with suppress(OSError):  # a disk without links
                os.link(earlier.folder / _LARGE, folder / _LARGE)
                return {_LARGE: earlier.manifest.files[_LARGE]}
        return {}

    def _remove(self, folder: Path) -> None:
        """By way of another name, or a kill would leave half of it to look damaged."""
        removed = self.folder / "removed"
        shutil.rmtree(removed, ignore_errors=True)
        with suppress(FileNotFoundError):
            shutil.rmtree(folder.rename(removed))
