"""The Python API, which `import diagtree` gives. See docs/python.md."""

from collections.abc import Sequence
from contextlib import ExitStack
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from diagtree.data import readers
from diagtree.data.case import Case
from diagtree.data.splits import CaseSet
from diagtree.ops.compose import settings_here
from diagtree.ops.standalone import evaluate_model, find_model
from diagtree.rl.tree import Tree
from diagtree.utils.concurrency import Runtime
from diagtree.utils.errors import DiagtreeError
from diagtree.utils.guest import in_callers_process

__all__ = ["Case", "DiagtreeError", "evaluate", "grow_tree", "read_cases"]

AnyPath = str | PathLike[str]


def read_cases(path: AnyPath) -> list[Case]:
    """The cases of a file in any format that `diagtree cases` reads."""
    return readers.read_cases(Path(path))


def grow_tree(model: AnyPath, case: Case, *overrides: str) -> Tree:
    """Searches one case as a round of RL would, and gives credit. Nothing is trained.

    `model` is a folder or a hub name. The settings are the current folder's `params.yaml` or,
    outside a project, `quick`'s.
    """
    from diagtree.ops.saved_model import algorithm_beside, start_worker

    config = settings_here(overrides)
    folder, _ = find_model(fspath(model), "main")

    def grow() -> Tree:
        algorithm = algorithm_beside(folder, config)
        with Runtime() as runtime:
            worker = start_worker(runtime, folder, case, config)
            tree = runtime.run(worker.search(case, 0, algorithm)).tree
        algorithm.give_credit([tree])
        return tree

    return in_callers_process(grow)


def evaluate(
    model: AnyPath,
    cases: AnyPath | Sequence[Case],
    *overrides: str,
    url: str | None = None,
    out: AnyPath | None = None,
) -> dict[str, dict[str, dict[str, Any]]]:
    """As `diagtree evaluate`. Gives `{model: {set: metrics}}`; a list of cases is the set `cases`.

    With `out`, the metrics and the transcripts are written into that folder too.
    """
    if isinstance(cases, str | PathLike):
        given: Path | CaseSet = Path(cases)
    elif all(isinstance(case, Case) for case in cases):
        given = CaseSet("cases", "cases", [*cases])
    else:
        raise TypeError("cases must be a file's path, or a list of Case")
    with ExitStack() as scratch:
        folder = Path(out or scratch.enter_context(TemporaryDirectory()))
        return in_callers_process(
            lambda: evaluate_model(fspath(model), url, "main", [given], folder, overrides)
        )
