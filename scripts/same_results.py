"""Runs two commits under one seed, and compares their weights, trees and metrics bit for bit.

    python scripts/same_results.py a98373f HEAD --presets
    python scripts/same_results.py a98373f HEAD profile=mz10 algorithm=atpo_plus

Each commit is run through its own `diagtree run`, on the libraries that are installed here, at
small sizes that the overrides may change. It exits with 1 if any file differs.
"""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

ROOT = Path(__file__).parent.parent
SHORT = [
    *["data.clinic_train_cases=400", "data.clinic_test_cases=40", "data.valid_cases=40"],
    *["world_model.records=300", "fidelity.cases=30", "lab.max_tokens=16", "sft.batch_size=8"],
    *["sft.dialogues=1600", "train.rounds=6", "train.cases_per_round=16", "train.saved_trees=16"],
    *["train.validate_every=3", "train.warmup_rounds=2", "evaluate.max_cases=40"],
]
COMPARED = {
    "weights": ["*/model/*.safetensors", "train/critic/*.safetensors"],
    "trees": ["train/trees/*.jsonl"],
    "metrics": ["*/metrics.json", "*/*.csv", "train/checkpoint.json", "evaluate/transcripts.jsonl"],
}
Checksums = dict[str, dict[str, str]]


def git(*arguments: str, folder: Path = ROOT) -> str:
    return subprocess.check_output(["git", *arguments], cwd=folder, text=True).strip()


def presets() -> list[str]:
    names = {Path(file).stem for file in git("ls-files", "*conf/algorithm/*.yaml").split()}
    return sorted(names - {"custom"})


def checksums(outputs: Path) -> Checksums:
    return {
        kind: {
            str(file.relative_to(outputs)): hashlib.sha256(file.read_bytes()).hexdigest()
            for pattern in patterns
            for file in sorted(outputs.glob(pattern))
        }
        for kind, patterns in COMPARED.items()
    }


def differences(first: Checksums, second: Checksums) -> list[str]:
    """A kind of file that neither run wrote is a difference too: nothing was compared."""
    found = [f"no {kind}" for kind in COMPARED if not (first[kind] or second[kind])]
    for kind in COMPARED:
        ours, theirs = first[kind], second[kind]
        found += [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
    return found


def results_of(commit: str, overrides: list[str], work: Path) -> Checksums:
    """Each commit has one clone, so its runs share the stages that their settings share."""
    clone = work / commit
    kept = work / f"{commit}-{hashlib.sha256(repr(overrides).encode()).hexdigest()[:12]}.json"
    if not kept.exists():
        if not clone.exists():
            git("clone", "--quiet", "--no-checkout", str(ROOT), str(clone))
            git("checkout", "--quiet", "--detach", commit, folder=clone)
        command = [sys.executable, "-c", "from diagtree.cli import main; main()", "run"]
        done = subprocess.run(
            [*command, "--until=evaluate", *overrides],
            cwd=clone,
            env=os.environ | {"PYTHONPATH": str(clone / "src")},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            sys.exit(f"{done.stderr}\n{commit[:7]} failed")
        kept.write_text(json.dumps(checksums(clone / "outputs")))
    return json.loads(kept.read_text())


def main(
    first: str,
    second: str,
    overrides: Annotated[list[str] | None, typer.Argument()] = None,
    every_preset: Annotated[bool, typer.Option("--presets", help="Run each algorithm.")] = False,
    work: Annotated[Path | None, typer.Option(help="Keep the runs here, for next time.")] = None,
) -> None:
    commits = [git("rev-parse", "--verify", f"{name}^{{commit}}") for name in (first, second)]
    variants = [[f"algorithm={name}"] for name in presets()] if every_preset else [[]]
    differing = 0
    with TemporaryDirectory() as scratch:
        (folder := Path(work or scratch).resolve()).mkdir(parents=True, exist_ok=True)
        for variant in variants:
            own = [*(overrides or []), *variant]
            other_lab = any(text.startswith(("profile=", "actions=", "lab=")) for text in own)
            sizes = [text for text in SHORT if not (other_lab and text.startswith("lab."))]
            settings = ["profile=quick", *sizes, *own]
            before, after = (results_of(commit, settings, folder) for commit in commits)
            found = differences(before, after)
            counts = ", ".join(f"{len(files)} files of {kind}" for kind, files in after.items())
            verdict = f"DIFFERENT: {', '.join(found)}" if found else f"the same {counts}"
            print(f"{' '.join(own) or 'quick'}: {verdict}", flush=True)
            differing += bool(found)
    raise typer.Exit(1 if differing else 0)


if __name__ == "__main__":
    typer.run(main)
