"""The first release, from this repository's history, for the tests of upgrading from it."""

import io
import subprocess
import tarfile

from helpers import ROOT, unavailable

COMMIT = "a98373f"


def extract_release(folder, *paths):
    done = subprocess.run(["git", "archive", COMMIT, *paths], cwd=ROOT, capture_output=True)
    if done.returncode:
        unavailable(f"this checkout's history lacks the release, {COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder
