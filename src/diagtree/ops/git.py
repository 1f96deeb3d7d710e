"""Calling git. It never asks for a password, and its errors show none."""

import os
import re
import subprocess

from diagtree.utils.errors import DiagtreeError, InputError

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
