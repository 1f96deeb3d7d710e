"""Checkpoints on the DVC remote, under `checkpoints/`, for a machine that replaces this one."""

import os
import re
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from diagtree.ops.dvc_commands import Remote, default_remote, reaching_remote
from diagtree.ops.layout import CHECKPOINTS
from diagtree.trainer.checkpoints import MANIFEST, Checkpoint, outdated
from diagtree.utils.errors import OutageError
from diagtree.utils.terminal import notify

_OURS = re.compile(r"\w+/\w+/step-\d+/\w+\.\w+")


class Mirror:
    """Paths are as under `CHECKPOINTS`. A manifest goes last, so it marks a whole upload."""

    def __init__(self, remote: Remote, stage: str, keep: int) -> None:
        self._remote, self._stage, self._keep = remote, stage, keep
        self._held = CHECKPOINTS / stage / "uploading"
        self._thread = ThreadPoolExecutor(1)
        self._upload: Future[None] | None = None
        self._uploaded: set[Path] = set()

    @classmethod
    def of(cls, stage: str, keep: int) -> Self | None:
        remote = default_remote("checkpoints")
        return cls(remote, stage, keep) if remote else None

    def manifests(self) -> dict[Path, bytes]:
        """By the local folder that each checkpoint would have."""
        with reaching_remote():
            found = self._find(CHECKPOINTS / self._stage)
            self._uploaded = {path.parent for path in found if path.name == MANIFEST}
            return {one: self._remote.read(_there(one / MANIFEST)) for one in self._uploaded}

    def download(self, checkpoint: Checkpoint) -> None:
        """A file that the remote lacks leaves the checkpoint damaged."""
        checkpoint.folder.mkdir(parents=True, exist_ok=True)
        with reaching_remote():
            there = self._find(checkpoint.folder)
            for name in [*checkpoint.manifest.files, MANIFEST]:
                if (path := checkpoint.folder / name) in there:
                    self._remote.download(_there(path), path)

    def offer(self, checkpoint: Checkpoint) -> None:
        """Uploads it while training goes on, unless an earlier one is still on its way."""
        self._uploaded.discard(checkpoint.folder)  # one that it replaces
        if self._upload is None or self._upload.done():
            # Links keep its files there if it is pruned meanwhile.
            shutil.rmtree(self._held, ignore_errors=True)
            try:
                shutil.copytree(checkpoint.folder, self._held, copy_function=os.link)
            except shutil.Error:  # a disk without links
                return self._try_to_send(checkpoint, checkpoint.folder)
            self._upload = self._thread.submit(self._try_to_send, checkpoint, self._held)

    def finish(self, newest: Checkpoint | None) -> None:
        self._thread.shutdown()
        shutil.rmtree(self._held, ignore_errors=True)
        if newest and newest.folder not in self._uploaded:
            self._try_to_send(newest, newest.folder)

    def ensure(self, checkpoint: Checkpoint) -> None:
        if checkpoint.folder not in self.manifests():
            self._send(checkpoint, checkpoint.folder)

    def _try_to_send(self, checkpoint: Checkpoint, source: Path) -> None:
        try:
            self._send(checkpoint, source)
        except OutageError as outage:
            notify(f"warning: {checkpoint.folder} is not uploaded: {outage}")

    def _send(self, checkpoint: Checkpoint, source: Path) -> None:
        with reaching_remote():
            for name in [*checkpoint.manifest.files, MANIFEST]:
                self._remote.upload(source / name, _there(checkpoint.folder / name))
            self._uploaded.add(checkpoint.folder)
            self._prune(checkpoint.folder)

    def _prune(self, newest: Path) -> None:
        """Older ones go, and so does what a kill left of an upload."""
        files = self._find(newest.parent)
        whole = {path.parent.name for path in files if path.name == MANIFEST}
        kept = whole - set(outdated(whole, newest.name, self._keep))
        for name in {path.parent.name for path in files} - kept:
            folder = newest.with_name(name)
            if name in whole:
                self._remote.remove(_there(folder / MANIFEST))
            self._remote.remove(_there(folder), recursive=True)

    def _find(self, folder: Path) -> list[Path]:
        found = self._remote.find(_there(folder))
        return [CHECKPOINTS / path for path in found if _OURS.fullmatch(path.as_posix())]


def _there(path: Path) -> Path:
    return path.relative_to(CHECKPOINTS)
