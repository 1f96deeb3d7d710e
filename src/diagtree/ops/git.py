"""Calling git, and the branch that records each run's `dvc.lock`.

Git never asks for a password, and its errors show none. The checkout and its index are left alone.
"""

import os
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from diagtree.config import ScheduleConfig
from diagtree.data.splits import PINNED
from diagtree.ops.layout import CONF, LAYERS, LOCK
from diagtree.utils.errors import DiagtreeError, InputError, OutageError
from diagtree.utils.files import replace_text
from diagtree.utils.terminal import notify

_UNNAMED = ["-c", "user.name=diagtree", "-c", "user.email=diagtree@localhost"]


def attempt(*arguments: str, **environment: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "GIT_TERMINAL_PROMPT": "0", **environment}
    return subprocess.run(
        ["git", *arguments], env=environment, capture_output=True, encoding="utf-8", check=False
    )


def git(*arguments: str, fault: type[DiagtreeError] = InputError, **environment: str) -> str:
    if (done := attempt(*arguments, **environment)).returncode:
        cause = re.sub(r"://[^/\s]*@", "://", done.stderr.strip())  # an address may hold a token
        raise fault(f"`git {arguments[0]}` failed: {cause}")
    return done.stdout.rstrip("\n")


def committer() -> list[str]:
    """Options that name one, if the user has not."""
    return _UNNAMED if attempt("var", "GIT_COMMITTER_IDENT").returncode else []


def commit_at(name: str) -> str:
    return attempt("rev-parse", "--verify", "--quiet", name).stdout.strip()


def _tips(config: ScheduleConfig) -> list[str]:
    """The remote's, and then our own."""
    names = [f"refs/remotes/{config.git_remote}/{config.branch}"] if config.git_remote else []
    return list(filter(None, map(commit_at, [*names, f"refs/heads/{config.branch}"])))


def data_pointers() -> list[str]:
    return git("ls-files", "-z", "*.dvc").split("\0")[:-1]


def fetch_results(config: ScheduleConfig) -> None:
    """Refuses now what would stop publishing. A clone with no `dvc.lock` gets the branch's."""
    if not commit_at("HEAD"):
        raise InputError("results are committed on top of the project, so commit that to git first")
    if git("branch", "--show-current") == config.branch:
        raise InputError(f"schedule.branch={config.branch} is checked out; run from another branch")
    remote, branch = config.git_remote, f"refs/heads/{config.branch}"
    if remote and git("ls-remote", remote, branch, fault=OutageError):
        git("fetch", remote, f"+{branch}:refs/remotes/{remote}/{config.branch}", fault=OutageError)
    if not LOCK.exists() and (tips := _tips(config)):
        for path in (LOCK, PINNED):
            if (shown := attempt("show", f"{tips[0]}:./{path}")).returncode == 0:
                replace_text(path, shown.stdout)


def publish_results(config: ScheduleConfig) -> str:
    """Commits the tracked files as they are, and `dvc.lock`. Gives the commit."""
    fetch_results(config)
    written = [str(path) for path in (LOCK, PINNED, CONF / LAYERS) if path.exists()]
    with TemporaryDirectory() as scratch:
        index = str(Path(scratch) / "index")
        for command in (["read-tree", "HEAD"], ["add", "--update"], ["add", "--force", *written]):
            git(*command, GIT_INDEX_FILE=index)
        tree = git("write-tree", GIT_INDEX_FILE=index)
    tips = _tips(config)
    commit, *others = (
        git("merge-base", "--independent", *tips, "HEAD").split() if tips else [commit_at("HEAD")]
    )
    if others or commit_at(f"{commit}^{{tree}}") != tree:
        parents = [word for parent in (commit, *others) for word in ("-p", parent)]
        message = f"Record the results of {git('rev-parse', '--short', 'HEAD')}"
        commit = git(*committer(), "commit-tree", tree, *parents, "-m", message)
    git("update-ref", branch := f"refs/heads/{config.branch}", commit)
    if config.git_remote:
        git("push", config.git_remote, f"{branch}:{branch}", fault=OutageError)
    notify(f"The results are commit {commit[:12]}, on the branch {config.branch}")
    return commit
