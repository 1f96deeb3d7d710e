"""Choosing the checkpoint that a stage continues from, and saying why if there is none."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from diagtree.config import Config
from diagtree.ops.layout import CHECKPOINTS, OUTPUTS
from diagtree.ops.mirror import Mirror
from diagtree.ops.origins import differences, origin_of
from diagtree.trainer.checkpoints import MANIFEST, Checkpoint, Checkpoints, Manifest, Origin
from diagtree.trainer.config import CheckpointsConfig
from diagtree.utils.errors import InputError, OutageError
from diagtree.utils.store import key_for
from diagtree.utils.terminal import notify

_UNITS = {"world_model": "step", "sft": "step", "train": "round"}


@contextmanager
def checkpoints_for(stage: str, config: Config) -> Iterator[Checkpoints | None]:
    """None for a stage that trains nothing. At the end, the newest is on the remote too."""
    if stage not in _UNITS:
        yield None
        return
    settings, origin = config.checkpoints, origin_of(stage, config)
    mirror = Mirror.of(stage, settings.keep) if settings.upload else None
    start = _Search(stage, config, origin, mirror).choose()
    checkpoints = Checkpoints(
        folder=CHECKPOINTS / stage / key_for(origin.model_dump())[:12],
        outputs=OUTPUTS / stage,
        origin=origin,
        run=start.manifest.run if start else uuid4().hex,
        every=settings.rounds if stage == "train" else settings.steps,
        keep=settings.keep,
        start=start,
        on_saved=mirror.offer if mirror else lambda _: None,
    )
    try:
        yield checkpoints
    except KeyboardInterrupt:
        if newest := checkpoints.newest:
            notify(f"{stage}: stopped; the next run continues from {newest.folder}")
        raise
    finally:
        if mirror:
            mirror.finish(checkpoints.newest)


def upload_checkpoints(config: CheckpointsConfig) -> None:
    """Each stage's latest, if the remote lacks it. Here a failure is no mere warning."""
    for stage in _UNITS if config.upload else ():
        if (local := _local(stage)) and (mirror := Mirror.of(stage, config.keep)):
            mirror.ensure(local[-1])


def _local(stage: str) -> list[Checkpoint]:
    """The latest last."""
    folders = sorted(CHECKPOINTS.glob(f"{stage}/*/step-*"), key=lambda one: one.stat().st_mtime)
    return _readable({folder: _manifest_in(folder) for folder in folders})


class _Search:
    def __init__(self, stage: str, config: Config, origin: Origin, mirror: Mirror | None) -> None:
        self._stage, self._config, self._origin, self._mirror = stage, config, origin, mirror
        self._local = _local(stage)
        self._remote = []
        try:
            self._remote = _readable(mirror.manifests()) if mirror else []
        except OutageError as outage:
            if not any(map(self._suits, self._local)):
                raise OutageError(
                    f"{outage}. It may hold this run's checkpoints; to start without it, set "
                    "checkpoints.upload=false"
                ) from None
            notify(f"warning: {outage}")

    def choose(self) -> Checkpoint | None:
        """The furthest that is whole. Of equals, one that is here."""
        found = [(one, None) for one in self._local], [(one, self._mirror) for one in self._remote]
        suitable = [pair for pairs in found for pair in pairs if self._suits(pair[0])]
        for checkpoint, mirror in sorted(suitable, key=lambda pair: -pair[0].manifest.step):
            where = f"{checkpoint.folder}{' on the remote' if mirror else ''}"
            if mirror:
                mirror.download(checkpoint)
            if damaged := checkpoint.damaged_files():
                notify(f"warning: {where} is damaged ({', '.join(damaged)}), and is passed over")
                continue
            done = f"{_UNITS[self._stage]} {checkpoint.manifest.step}"
            notify(f"{self._stage}: continuing after {done}, from {where}")
            return checkpoint
        if earlier := [*self._remote, *self._local]:
            self._say_why_afresh(earlier)
        elif self._mirror:
            notify(f"{self._stage}: there is no checkpoint here or on the remote")
        return None

    def _all_of(self, checkpoint: Checkpoint) -> list[Checkpoint]:
        folder = checkpoint.folder.parent
        return [one for one in (*self._local, *self._remote) if one.folder.parent == folder]

    def _steps(self, checkpoint: Checkpoint) -> int:
        return self._config.train.rounds if self._stage == "train" else checkpoint.manifest.steps

    def _obstacles(self, checkpoint: Checkpoint) -> list[str]:
        """Whoever changes the code, or RL's engine, after a run has ended wants it run that way."""
        finished = any(one.manifest.step >= self._steps(one) for one in self._all_of(checkpoint))
        code = finished or not self._config.checkpoints.across_code_changes
        then, means = checkpoint.manifest.origin, finished and self._stage == "train"
        obstacles = list(differences(then, self._origin, code=code, means=means))
        if checkpoint.manifest.step > self._steps(checkpoint):
            obstacles.append(f"train.rounds is below the {checkpoint.manifest.step} that were done")
        return obstacles

    def _suits(self, checkpoint: Checkpoint) -> bool:
        return not self._obstacles(checkpoint)

    def _say_why_afresh(self, earlier: list[Checkpoint]) -> None:
        """By the checkpoint that differs least; of equals, the last."""
        nearest = min(reversed(earlier), key=lambda one: len(self._obstacles(one)))
        causes = self._obstacles(nearest) or ["no checkpoint is whole"]
        more = f" (and {len(causes) - 3} more)" if len(causes) > 3 else ""
        notify(
            f"{self._stage}: starting afresh, because {'; '.join(causes[:3])}{more}. "
            f"The earlier checkpoints are kept, in {nearest.folder.parent}"
        )


def _manifest_in(folder: Path) -> bytes:
    return (folder / MANIFEST).read_bytes() if (folder / MANIFEST).is_file() else b""


def _readable(manifests: dict[Path, bytes]) -> list[Checkpoint]:
    checkpoints = []
    for folder, text in manifests.items():
        try:
            if (version := json.loads(text)["version"]) > 1:
                raise InputError(f"{folder}: its format is version {version}; upgrade diagtree")
            checkpoints.append(Checkpoint(folder, Manifest.model_validate_json(text)))
        except (ValueError, TypeError, KeyError):
            notify(f"warning: {folder} is damaged ({MANIFEST}), and is passed over")
    return checkpoints
