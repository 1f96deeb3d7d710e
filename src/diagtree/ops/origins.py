"""What a stage's training depends on, and so whether a checkpoint can be continued."""

import re
from collections.abc import Iterator
from pathlib import Path

from diagtree.config import STAGES, Config
from diagtree.ops.fingerprints import files_under
from diagtree.ops.layout import STAGE_GRAPH
from diagtree.trainer.checkpoints import Origin
from diagtree.utils.files import read_yaml, sha256
from diagtree.utils.settings import flatten, source_files

# These say where and how the work is done. They change its last bits at most, not what is learnt.
_OPERATIONAL = re.compile(
    r"threads|(cluster|engine|fidelity)\..*|judge\.cache|train\.(saved_trees|.*_tolerance)"
    r"|trainer\.(zero_stage|batch_tokens|gradient_checkpointing)"
    r"|.*\.(concurrency|max_failed_share|timeout|retries|url|api_key_env|cache_gb)"
)
_MEANS = ("engine.kind", "cluster.kind", "train.saved_trees")


def origin_of(stage: str, config: Config) -> Origin:
    """All that `dvc.yaml` lists for the stage, but the number of rounds."""
    part = config.part(STAGES[stage])
    settings = flatten(part.model_dump(mode="json"))
    settings.pop("train.rounds", None)
    origin = Origin(settings=settings, data={}, code={})
    for listed in read_yaml(STAGE_GRAPH)["stages"][stage]["deps"]:
        watched = re.fullmatch(r"\$\{watch\.(\w+)\}", listed)
        path = Path(getattr(config.watch, watched[1]) if watched else listed)
        hashes = origin.data if watched or listed.startswith("outputs/") else origin.code
        hashes |= {str(file): sha256(file) for file in files_under(path)}
    origin.code |= {file.name: sha256(file) for file in source_files(part)}
    return origin


def differences(then: Origin, now: Origin, *, code: bool, means: bool) -> Iterator[str]:
    """With `means`, another kind of engine or cluster counts too, and so do the trees to save."""
    for key in sorted(then.settings | now.settings):
        before, after = then.settings.get(key), now.settings.get(key)
        if before != after and ((means and key in _MEANS) or not _OPERATIONAL.fullmatch(key)):
            yield f"{key} was {before!s:.40} and is {after!s:.40}"
    for old, new in [(then.data, now.data), (then.code, now.code)][: 1 + code]:
        yield from (f"{name} has changed" for name in old | new if old.get(name) != new.get(name))
