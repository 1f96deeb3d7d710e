"""Checkpoints: a folder for each, which appears whole or not at all, and holds no pickle."""

import os
import shutil
import tarfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from diagtree.utils import stopping
from diagtree.utils.errors import DiagtreeError
from diagtree.utils.files import sha256
from diagtree.utils.fingerprint import Fingerprint

Arrays = dict[str, np.ndarray]
ByModel = Mapping[str, Arrays]
"""For each model that is being trained: its weights, perhaps with its optimiser's state."""

MANIFEST, _PROGRESS, _OUTPUTS = "manifest.json", "progress.json", "outputs.tar"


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

    def state(self) -> ByModel:
        paths = [self.folder / name for name in self.manifest.files]
        return {path.stem: load_file(path) for path in paths if path.suffix == ".safetensors"}

    def restore_outputs(self, folder: Path) -> None:
        """What the stage had written by then. DVC removes it before it runs a stage again."""
        with tarfile.open(self.folder / _OUTPUTS) as archive:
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

    @property
    def newest(self) -> Checkpoint | None:
        return self._newest or self.start

    @property
    def saved_step(self) -> int:
        return self.newest.manifest.step if self.newest else 0

    def is_due(self, step: int, steps: int) -> bool:
        return step % self.every == 0 or step == steps or stopping.requested()

    def save(self, step: int, steps: int, progress: bytes, state: ByModel) -> None:
        """Older ones are removed only once this one is on the disk."""
        partial, folder = self.folder / "partial", self.folder / step_name(step)
        try:
            shutil.rmtree(partial, ignore_errors=True)
            files = self._write(partial, progress, state)
            manifest = Manifest(
                step=step, steps=steps, run=self.run, origin=self.origin, files=files
            )
            (partial / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
            for path in (*partial.iterdir(), partial):
                _sync(path)
            self._remove(folder)  # a damaged one
            partial.rename(folder)
            _sync(self.folder)
        except (OSError, SafetensorError) as error:
            shutil.rmtree(partial, ignore_errors=True)
            kept = f"; the next run continues from {self.newest.folder}" if self.newest else ""
            raise DiagtreeError(f"{folder}: cannot save the checkpoint: {error}{kept}") from None
        self._newest = Checkpoint(folder, manifest)
        self.on_saved(self._newest)
        names = [path.name for path in self.folder.glob("step-*")]
        for name in outdated(names, folder.name, self.keep):
            self._remove(self.folder / name)

    def _write(self, folder: Path, progress: bytes, state: ByModel) -> dict[str, str]:
        folder.mkdir(parents=True)
        (folder / _PROGRESS).write_bytes(progress)
        for name, arrays in state.items():
            save_file(arrays, folder / f"{name}.safetensors")
        with tarfile.open(folder / _OUTPUTS, "w") as archive:
            for path in sorted(self.outputs.glob("*")):
                archive.add(path, path.name)
        return {path.name: sha256(path) for path in sorted(folder.iterdir())}

    def _remove(self, folder: Path) -> None:
        """By way of another name, or a kill would leave half of it to look damaged."""
        removed = self.folder / "removed"
        shutil.rmtree(removed, ignore_errors=True)
        with suppress(FileNotFoundError):
            shutil.rmtree(folder.rename(removed))
