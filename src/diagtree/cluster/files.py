"""The driver's files, for actors on any node.

An actor that sees the driver's disk reads and writes there. Any other works on a copy in a folder
of its own, which travels a chunk at a time.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import ray

from diagtree.utils.files import Listing, listing

CHUNK_BYTES = 2**24
Await = Callable[[list[Any]], list[Any]]


class OnNode:
    """What an actor inherits. Paths are the driver's, and absolute."""

    def __init__(self) -> None:
        self._scratch = TemporaryDirectory(prefix="diagtree-actor-")
        self._copies: dict[Path, Path] = {}

    def here(self, path: Path) -> Path:
        return self._copies.get(path, path)

    def sees(self, path: Path, files: Listing, access: int) -> bool:
        """If it does not, the path stands for a copy from now on, which has no files yet."""
        self.drop(path)
        with suppress(OSError):  # such as another user's home
            readable = all(os.access(path / name, os.R_OK) for name in files)
            if readable and os.access(path, access) and listing(path) == files:
                return True
        self._copies[path] = Path(self._scratch.name, uuid4().hex, path.name)
        return False

    def append(self, path: Path, name: Path, chunk: bytes) -> None:
        _append(self.here(path) / name, chunk)

    def files_in(self, path: Path) -> Listing:
        return listing(self.here(path))

    def read(self, path: Path, name: Path, span: range) -> bytes:
        return _chunk(self.here(path) / name, span)

    def drop(self, path: Path) -> None:
        if copy := self._copies.pop(path, None):
            shutil.rmtree(copy.parent, ignore_errors=True)

    def tidy(self) -> None:
        self._scratch.cleanup()


def lend(path: Path, actors: Sequence[Any], wait: Await = ray.get) -> None:
    """A file or a folder, which need not exist."""
    distant = _distant(path, os.R_OK, actors, wait)
    for name, span in _chunks_of(listing(path)) if distant else ():
        chunk = ray.put(_chunk(path / name, span))
        wait([one.append.remote(path, name, chunk) for one in distant])


@contextmanager
def collecting(folder: Path, actors: Sequence[Any], wait: Await) -> Iterator[None]:
    """The new files that the actors write to the folder are in the driver's at the end."""
    folder.mkdir(parents=True, exist_ok=True)
    (mark := folder / uuid4().hex).touch()  # or any two empty folders would look the same
    try:
        distant = _distant(folder, os.W_OK, actors, wait)
    finally:
        mark.unlink()
    yield
    for one in distant:
        for name, span in _chunks_of(wait([one.files_in.remote(folder)])[0]):
            _append(folder / name, wait([one.read.remote(folder, name, span)])[0])
    wait([one.drop.remote(folder) for one in distant])


def _distant(path: Path, access: int, actors: Sequence[Any], wait: Await) -> list[Any]:
    files = listing(path)
    seen = wait([one.sees.remote(path, files, access) for one in actors])
    return [one for one, sees in zip(actors, seen, strict=True) if not sees]


def _chunks_of(files: Listing) -> Iterator[tuple[Path, range]]:
    for name, (size, _) in files.items():
        for start in range(0, size or 1, CHUNK_BYTES):
            yield name, range(start, start + CHUNK_BYTES)


def _chunk(file: Path, span: range) -> bytes:
    with file.open("rb") as opened:
        opened.seek(span.start)
        return opened.read(len(span))


def _append(file: Path, chunk: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as opened:
        opened.write(chunk)
