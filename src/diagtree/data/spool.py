"""Cases in a temporary file, so that a large set need not be held in memory."""

import os
import pickle
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import Any

from diagtree.data.case import Draft
from diagtree.data.formats.questions import Diagnoses

_MEMORY_BYTES = 100_000


class Spool:
    """Keeps cases for whatever depends on the cases that follow them."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        self._diagnoses = Diagnoses()

    def add(self, draft: Draft) -> int:
        """Gives the offset to read it at."""
        self._diagnoses.add(draft)
        offset = self._file.seek(0, os.SEEK_END)
        pickle.dump(draft, self._file)
        return offset

    def read(self, offsets: Iterable[int]) -> Iterator[Draft]:
        return self._diagnoses.offer(map(self._load, offsets))

    def _load(self, offset: int) -> Any:
        self._file.seek(offset)
        return pickle.load(self._file)

    def close(self) -> None:
        self._file.close()
