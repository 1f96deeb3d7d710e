"""A project without `src/` depends on the installed code, through a file for each stage."""

from pathlib import Path
from typing import Any

from diagtree.config import STAGES
from diagtree.ops.layout import CONF, FINGERPRINTS, SOURCE
from diagtree.utils.files import replace_text
from diagtree.utils.fingerprint import CODE_FOLDERS, code_of
from diagtree.utils.terminal import notify

FINGERPRINT_STAGE = "fingerprint"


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


def depend_on_installed_code(stages: dict[str, Any]) -> None:
    """Changes a graph in place. DVC cannot see the installation, so one stage always looks."""
    for name in STAGES.keys() & stages.keys():
        own = [dep for dep in stages[name]["deps"] if not dep.startswith(CODE_FOLDERS)]
        needed = [str(fingerprint_file(name)), *([str(CONF / "sets")] if name == "prepare" else [])]
        stages[name]["deps"] = list(dict.fromkeys([*own, *needed]))
    stages[FINGERPRINT_STAGE] = {
        "desc": "Note the installed code, so that an upgrade makes its stages stale.",
        "cmd": 'PATH="$PATH:.venv/bin" diagtree fingerprint',
        "always_changed": True,
        "outs": [
            {str(fingerprint_file(name)): {"cache": False, "persist": True}} for name in STAGES
        ],
    }
