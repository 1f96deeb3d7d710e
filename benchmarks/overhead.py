"""Start-up and orchestration in `quick`: all its stages and rounds, with next to no work."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.figures import Samples, seconds

ROOT = Path(__file__).parent.parent
_NEXT_TO_NOTHING = [
    *["data.clinic_train_cases=40", "data.clinic_test_cases=2", "data.valid_cases=2"],
    *["world_model.epochs=1", "sft.dialogues=320", "sft.notes=0", "train.cases_per_round=1"],
    *["consult.reply_tokens=2", "lab.max_tokens=2", "evaluate.references=false"],
    "algorithm=atpo",
]


def copy_project(folder: Path) -> None:
    """All that `diagtree run` reads, and nothing that a run has made."""
    for name in ("conf", "examples", "flows", "tasks", "src"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True)
    (folder / ".dvc").mkdir()
    for name in ("dvc.yaml", "params.yaml", ".gitignore", ".dvcignore", ".dvc/config"):
        shutil.copy(ROOT / name, folder / name)
    shutil.copy(ROOT / ".dvc/.gitignore", folder / ".dvc")


def local_environment() -> dict[str, str]:
    """Without the user's own Prefect and MLflow servers."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT", "MLFLOW"))}


def of_a_run(scratch: Path) -> Samples:
    """In a new project, so the Prefect and MLflow databases are made too."""
    project, local = scratch / "project", local_environment()
    copy_project(project)
    call = partial(subprocess.run, cwd=project, env=local, check=True, capture_output=True)
    call(["git", "init"])
    command = [Path(sys.executable).with_name("diagtree"), "run", "profile=quick"]
    return {"overhead_seconds": [seconds(lambda: call([*command, *_NEXT_TO_NOTHING]))]}
