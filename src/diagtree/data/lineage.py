"""The cases that a model, and every model that it descends from, was trained on."""

from collections.abc import Iterable
from pathlib import Path

from diagtree.data.case import Draft
from diagtree.utils.files import read_text, replace_text
from diagtree.utils.fingerprint import TRAINED_ON


def trained_on(model: Path | None) -> set[str]:
    """Their fingerprints. There are none for a model that does not say."""
    if model and (file := model / TRAINED_ON).is_file():
        return set(read_text(file).split())
    return set()


def note_training(model: Path, start: Path | None, cases: Iterable[Draft]) -> None:
    """`start` is the model that was trained into this one."""
    seen = trained_on(start) | {case.fingerprint() for case in cases}
    replace_text(model / TRAINED_ON, "".join(f"{one}\n" for one in sorted(seen)))
