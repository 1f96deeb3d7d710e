"""Start-up and orchestration in `quick`: all its stages and rounds, with next to no work.

`python -m benchmarks.overhead` runs it three times, each beside the first release.
"""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.figures import Samples, repeat, seconds, summary

ROOT = Path(__file__).parent.parent
FIRST_RELEASE = "a98373f"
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


def _run_in(project: Path, *overrides: str) -> float:
    """With the project's own source."""
    environment = local_environment() | {"PYTHONPATH": str(project / "src")}
    call = partial(subprocess.run, cwd=project, env=environment, check=True, capture_output=True)
    call(["git", "init"])
    call([sys.executable, "-m", "compileall", "-q", "src", "flows", "tasks"])
    command = [Path(sys.executable).with_name("diagtree"), "run", *overrides]
    return seconds(lambda: call(command))


def of_a_run(scratch: Path, repeats: int = 1) -> Samples:
    """In new projects, so the Prefect and MLflow databases are made too."""

    def measure() -> dict[str, float]:
        ours, theirs = (Path(mkdtemp(dir=scratch)) for _ in range(2))
        copy_project(ours)
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=theirs, check=True)
        before, now = (_run_in(one, "profile=quick", *_NEXT_TO_NOTHING) for one in (theirs, ours))
        return {
            "overhead_seconds": now,
            "first_release_overhead_seconds": before,
            "overhead_share": now / before,
            "nothing_stale_seconds": _run_in(ours),
        }

    return repeat(measure, repeats)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        print(json.dumps(summary(of_a_run(Path(folder), 3)), indent=2))
