"""Choosing the checkpoint that a stage continues from, and saying why if there is none."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from diagtree.config import STAGES, TRAINING_STAGES, Config
from diagtree.ops.layout import CHECKPOINTS, OUTPUTS
from diagtree.ops.mirror import Mirror
from diagtree.trainer.checkpoints import MANIFEST, Checkpoint, Checkpoints, Manifest
from diagtree.trainer.config import CheckpointsConfig
from diagtree.utils.errors import InputError, OutageError
from diagtree.utils.files import replace_text
from diagtree.utils.fingerprint import Fingerprint, fingerprint
from diagtree.utils.terminal import notify

# These say where and how the work is done. They change its last bits at most, not what is learnt.
_MEANS = re.compile(
    r"(cluster|engine|fidelity)\..*|.*\.url|train\.(saved_trees|.*_tolerance)"
    r"|trainer\.(zero_stage|batch_tokens|gradient_checkpointing)"
)
_MEANS_OF_A_FINISHED_RUN = ("engine.kind", "cluster.kind", "train.saved_trees")


@contextmanager
def checkpoints_for(stage: str, config: Config) -> Iterator[Checkpoints | None]:
    """None for a stage that trains nothing. At the end, the newest is on the remote too."""
    if stage not in TRAINING_STAGES:
        yield None
        return
    settings, origin = config.checkpoints, fingerprint(stage, config.part(STAGES[stage]))
    origin.settings.pop("train.rounds", None)  # a run may be extended
    mirror = Mirror.of(stage, settings.keep) if settings.upload else None
    start = _Search(stage, config, origin, mirror).choose()
    checkpoints = Checkpoints(
        folder=CHECKPOINTS / stage / origin.key[:12],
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
    for stage in TRAINING_STAGES if config.upload else ():
        if (local := _local(stage)) and (mirror := Mirror.of(stage, config.keep)):
            mirror.ensure(local[-1])


def _local(stage: str) -> list[Checkpoint]:
    """The latest last."""
    folders = sorted(CHECKPOINTS.glob(f"{stage}/*/step-*"), key=lambda one: one.stat().st_mtime)
    return _readable({folder: _manifest_in(folder) for folder in folders})


def _is_of_version_1(stage: str) -> bool:
    """Whether that release began the stage's latest run. Its folder is named by the old origin."""
    local = _local(stage)
    return any(
        one.manifest.version == 1 or one.folder.parent.name != one.manifest.origin.key[:12]
        for one in local
        if one.manifest.run == local[-1].manifest.run
    )


class _Search:
    def __init__(
        self, stage: str, config: Config, origin: Fingerprint, mirror: Mirror | None
    ) -> None:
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
        """The furthest that is whole. Of equals, the latest that is here."""
        here = [(one, None) for one in reversed(self._local)]
        found = here, [(one, self._mirror) for one in self._remote]
        suitable = [pair for pairs in found for pair in pairs if self._suits(pair[0])]
        for checkpoint, mirror in sorted(suitable, key=lambda pair: -pair[0].manifest.step):
            where = f"{checkpoint.folder}{' on the remote' if mirror else ''}"
            if mirror:
                mirror.download(checkpoint)
            if damaged := checkpoint.damaged_files():
                notify(f"warning: {where} is damaged ({', '.join(damaged)}), and is passed over")
                continue
            done = f"{TRAINING_STAGES[self._stage]} {checkpoint.manifest.step}"
            notify(f"{self._stage}: continuing after {done}, from {where}")
            return self._adopted(checkpoint) if checkpoint.manifest.version == 1 else checkpoint
        if earlier := [*self._remote, *self._local]:
            self._say_why_afresh(earlier)
        elif self._mirror:
            notify(f"{self._stage}: there is no checkpoint here or on the remote")
        return None

    def _all_of(self, checkpoint: Checkpoint) -> list[Checkpoint]:
        folder = checkpoint.folder.parent
        return [one for one in (*self._local, *self._remote) if one.folder.parent == folder]

    def _steps(self, checkpoint: Checkpoint) -> int:
        train, planned = self._config.train, checkpoint.manifest.steps
        if self._stage != "train":
            return planned
        return min(train.rounds, planned) if train.passes else train.rounds

    def _origin_of(self, checkpoint: Checkpoint) -> Fingerprint:
        """One of version 1 is taken as made by the code that first continues its run.

        It knows no later setting, and its model's configuration names the libraries of its day.
        """
        manifest = checkpoint.manifest
        if manifest.version > 1:
            return manifest.origin
        of_its_run = [one.manifest for one in self._local if one.manifest.run == manifest.run]
        code = next((one.origin.code for one in of_its_run if one.version > 1), self._origin.code)
        code = code | {k: v for k, v in manifest.origin.code.items() if "/" not in k}  # the user's
        data = {k: v for k, v in manifest.origin.data.items() if not k.endswith("README.md")}
        resaved: tuple[str, ...] = ("config.json", "chat_template.jinja")
        if self._stage == "train" and self._config.trainer.lora_rank and _is_of_version_1("sft"):
            resaved += (".safetensors", ".index.json")  # adapters are now merged another way
        data = {k: v for k, v in data.items() if not k.endswith(resaved)}
        data |= {k: v for k, v in self._origin.data.items() if k.endswith(resaved)}
        settings = self._origin.settings | manifest.origin.settings
        return Fingerprint(settings=settings, data=data, code=code)

    def _adopted(self, checkpoint: Checkpoint) -> Checkpoint:
        update = {"version": 2, "origin": self._origin_of(checkpoint)}
        manifest = checkpoint.manifest.model_copy(update=update)
        replace_text(checkpoint.folder / MANIFEST, manifest.model_dump_json(indent=2))
        notify(f"An earlier release made it. To train anew, delete {checkpoint.folder.parent}")
        return Checkpoint(checkpoint.folder, manifest)

    def _obstacles(self, checkpoint: Checkpoint) -> list[str]:
        """Whoever changes the code, or RL's engine, after a run has ended wants it run that way."""
        finished = any(one.manifest.step >= self._steps(one) for one in self._all_of(checkpoint))
        then = self._origin_of(checkpoint)
        if self._config.checkpoints.across_code_changes and not finished:
            then = then.model_copy(update={"code": self._origin.code})
        counted = _MEANS_OF_A_FINISHED_RUN if finished and self._stage == "train" else ()
        obstacles = [
            change
            for name, change in self._origin.changes_since(then).items()
            if name in counted or not _MEANS.fullmatch(name)
        ]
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
            if (version := json.loads(text)["version"]) > 2:
                raise InputError(f"{folder}: its format is version {version}; upgrade diagtree")
            checkpoints.append(Checkpoint(folder, Manifest.model_validate_json(text)))
        except (ValueError, TypeError, KeyError):
            notify(f"warning: {folder} is damaged ({MANIFEST}), and is passed over")
    return checkpoints
