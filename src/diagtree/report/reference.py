"""Whether a run agrees with the reference figures that the project commits."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from diagtree.utils.files import read_json
from diagtree.utils.settings import flatten


def compare_with_reference(reference: Path, results: Mapping[str, Any]) -> list[str]:
    """Lines for the user. `results` has each stage's metrics under its name."""
    figures, found = read_json(reference)["figures"], flatten(results)
    outside = [
        f"  {name} is {found.get(name)}, not within {one['tolerance']} of {one['value']}"
        for name, one in figures.items()
        if found.get(name) is None or abs(found[name] - one["value"]) > one["tolerance"]
    ]
    within = len(figures) - len(outside)
    return [f"  {within} of {len(figures)} figures agree with {reference}", *outside]
