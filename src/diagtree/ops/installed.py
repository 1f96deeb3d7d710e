"""A project without `src/` depends on the installed code, through a file for each stage."""

from pathlib import Path

from diagtree.config import STAGES
from diagtree.ops.layout import FINGERPRINTS, SOURCE
from diagtree.utils.files import replace_text
from diagtree.utils.fingerprint import code_of
from diagtree.utils.terminal import notify


def fingerprint_file(stage: str) -> Path:
    return FINGERPRINTS / f"{stage}.sha256"


def installed_fingerprints() -> dict[Path, str]:
    return {
        fingerprint_file(stage): "".join(f"{d}  {name}\n" for name, d in code_of(stage).items())
        for stage in STAGES
    }


def refresh_fingerprints() -> None:
    if SOURCE.is_dir():
        return
    changed = []
    for path, listing in installed_fingerprints().items():
        if not path.is_file() or path.read_text(encoding="utf-8") != listing:
            replace_text(path, listing)
            changed.append(path.stem)
    if changed:
        notify(f"The installed diagtree has changed, which makes stale: {', '.join(changed)}")
