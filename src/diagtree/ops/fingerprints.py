"""A project without `src/` depends on the installed code, through a file for each stage."""

from pathlib import Path

from diagtree.ops.layout import FINGERPRINTS, PACKAGE, SOURCE
from diagtree.utils.files import read_yaml, replace_text, sha256
from diagtree.utils.terminal import notify

SHIPPED_GRAPH = PACKAGE / "stages.yaml"
"""The repository's `dvc.yaml`, under a name that DVC does not take for a second pipeline."""
CODE_FOLDERS = (f"{SOURCE}/", "flows/", "tasks/")


def files_under(path: Path) -> list[Path]:
    found = [path, *sorted(path.rglob("*"))]
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]


def fingerprint_of(stage: str) -> Path:
    return FINGERPRINTS / f"{stage}.sha256"


def installed_fingerprints() -> dict[Path, str]:
    """For each stage, the checksum of each file of code that it would depend on in a clone."""
    listings = {}
    for name, stage in read_yaml(SHIPPED_GRAPH)["stages"].items():
        code = [dep for dep in stage["deps"] if dep.startswith(CODE_FOLDERS)]
        files = [f for dep in code for f in files_under(PACKAGE / dep.removeprefix(f"{SOURCE}/"))]
        lines = [f"{sha256(file)}  {file.relative_to(PACKAGE)}\n" for file in files]
        listings[fingerprint_of(name)] = "".join(lines)
    return listings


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
