"""Text kept on disk under a key, so that it survives a kill."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from diagtree.utils.errors import InputError


def key_for(*parts: Any) -> str:
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._naming_the_file():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Prefect may run each task of a stage in another thread, though never two at once.
            self._database = sqlite3.connect(
                path, timeout=60, isolation_level=None, check_same_thread=False
            )
            self._database.execute("pragma synchronous = off")
            self._database.execute("create table if not exists v1 (key primary key, value)")

    def get(self, key: str) -> str | None:
        with self._naming_the_file():
            row = self._database.execute("select value from v1 where key = ?", [key]).fetchone()
        return row[0] if row else None

    def put(self, key: str, value: str) -> None:
        with self._naming_the_file():
            self._database.execute("insert or ignore into v1 values (?, ?)", [key, value])

    def replace(self, key: str, value: str) -> None:
        with self._naming_the_file():
            self._database.execute("insert or replace into v1 values (?, ?)", [key, value])

    def under(self, prefix: str) -> dict[str, str]:
        with self._naming_the_file():
            return dict(
                self._database.execute("select * from v1 where instr(key, ?) = 1", [prefix])
            )

    def drop(self, prefix: str) -> None:
        with self._naming_the_file():
            self._database.execute("delete from v1 where instr(key, ?) = 1", [prefix])

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"{self.path}: cannot be used: {error}") from None
