"""Each case's outcome is kept as it ends, so that an interrupted evaluation continues."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from diagtree.eval.config import EvaluationConfig
from diagtree.eval.transcripts import OUTCOME, Outcome
from diagtree.utils.settings import flatten
from diagtree.utils.store import Store, key_for
from diagtree.utils.terminal import notify

# These may be changed to get past an outage, and no finished case need be done again.
_WITHOUT_EFFECT = (
    *("api_key_env", "timeout", "retries", "concurrency", "max_failed_share"),
    *("cache", "cache_gb", "threads", "max_cases", "references"),
)


def stamp(path: Path) -> list[tuple[str, int, int]]:
    """Changes when a file, or a file in a folder, is written."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()]


class Journal:
    def __init__(self, folder: Path, config: EvaluationConfig, world_model: Path) -> None:
        self._store = Store(folder / "progress.sqlite")
        values = flatten(config.model_dump())
        read = [values["judge.synonyms"], values.get("lab.path", world_model)]
        self._settings = key_for(
            {k: value for k, value in values.items() if k.split(".")[-1] not in _WITHOUT_EFFECT},
            [stamp(Path(path)) for path in read if path],
        )
        self.recalled = 0

    async def once(self, about: Any, work: Callable[[], Awaitable[Outcome]]) -> Outcome:
        """`about` is all that the outcome depends on, besides the settings."""
        key = key_for(self._settings, about)
        if kept := self._store.get(key):
            self.recalled += 1
            return OUTCOME.validate_json(kept)
        outcome = await work()
        self._store.put(key, OUTCOME.dump_json(outcome).decode())
        return outcome

    def close(self, *, finished: bool) -> None:
        """A finished evaluation leaves nothing: next time, an endpoint may serve another model."""
        if self.recalled:
            notify(f"evaluate: {self.recalled} outcomes were kept from an earlier, unfinished run")
        self._store.close()
        if finished:
            self._store.path.unlink()
