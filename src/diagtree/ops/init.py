"""`diagtree init`: a project's folder, made from the installed package."""

import shutil
from contextlib import chdir
from pathlib import Path

import yaml

from diagtree.data.splits import PINNED
from diagtree.ops.compose import compose_settings
from diagtree.ops.git import committer, git
from diagtree.ops.installed import (
    depend_on_installed_code,
    installed_fingerprints,
)
from diagtree.ops.layout import CONF, OWN, REFERENCE, STAGE_GRAPH, new_file
from diagtree.utils.errors import InputError
from diagtree.utils.files import files_under, read_text, read_yaml, replace_text
from diagtree.utils.fingerprint import PACKAGE, SHIPPED_GRAPH

_WRITTEN = (CONF / OWN, *map(Path, [".dvc/config", ".dvc/.gitignore", ".dvcignore"]))
_COPIED = (CONF / "sets", REFERENCE, Path("examples"), Path("prefect.yaml"))
_IGNORED = ("__pycache__/", "/.diagtree/", "/.venv/", "/dvc_plots/", "/outputs/")


def init_project(folder: Path) -> None:
    """The folder may exist, and nothing in it is replaced. A new repository gets a first commit."""
    if not shutil.which("git"):
        raise InputError("a project needs git, which is not installed")
    files = _project_files()
    if taken := [str(path) for path in files if (folder / path).exists()]:
        raise InputError(f"{folder / taken[0]} exists already; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
        ignore = Path(".gitignore")
        own = read_text(ignore).splitlines() if ignore.exists() else []
        replace_text(ignore, "".join(f"{line}\n" for line in [*own, *_IGNORED]))
        if not Path(".git").exists():
            git("init", "--initial-branch=main")
            git("add", "--force", "--", str(ignore), *map(str, files))
            git(*committer(), "commit", "--message", "Start a diagtree project")


def _project_files() -> dict[Path, bytes]:
    copied = [file for name in _COPIED for file in files_under(PACKAGE / name)]
    copied = [file for file in copied if file != PACKAGE / PINNED]  # a clone's own
    written = {path: new_file(path) for path in _WRITTEN} | installed_fingerprints()
    written[STAGE_GRAPH] = _stage_graph()
    written |= compose_settings(None, []).files
    files = {file.relative_to(PACKAGE): file.read_bytes() for file in copied}
    return files | {path: text.encode() for path, text in written.items()}


def _stage_graph() -> str:
    graph = read_yaml(SHIPPED_GRAPH)
    depend_on_installed_code(graph["stages"])
    return yaml.safe_dump(graph, sort_keys=False, width=100)
