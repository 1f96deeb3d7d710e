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
from diagtree.eval.folder import read_entries
from diagtree.ops.compose import settings_here
from diagtree.ops.entrants import entrants
from diagtree.ops.standalone import Standalone, find_model
from diagtree.ops.stepping import Doctor, Environment
from diagtree.rl.tree import Tree
from diagtree.utils.concurrency import Runtime
from diagtree.utils.errors import DiagtreeError
from diagtree.utils.guest import in_callers_process

__all__ = ["Case", "DiagtreeError", "Doctor", "Environment", "evaluate", "grow_tree", "read_cases"]

AnyPath = str | PathLike[str]


def read_cases(path: AnyPath, *overrides: str) -> list[Case]:
    """The cases of whatever `diagtree cases` reads. An override is like `data.index_from=0`."""
    return readers.read_cases(Path(path), settings_here(overrides).data if overrides else None)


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
    model: AnyPath | Sequence[AnyPath],
    cases: AnyPath | Sequence[Case],
    *overrides: str,
    url: str | Sequence[str | None] | None = None,
    out: AnyPath | None = None,
) -> dict[str, dict[str, dict[str, Any]]]:
    """As `diagtree evaluate`. Gives `{model: {set: metrics}}`; a list of cases is the set `cases`.

    Several models may have a `url` each. With `out`, the results join those in that folder, and
    only this call's models and their reference lines are given.
    """
    if isinstance(cases, str | PathLike):
        given: Path | CaseSet = Path(cases)
    elif all(isinstance(case, Case) for case in cases):
        given = CaseSet("cases", "cases", [*cases])
    else:
        raise TypeError("cases must be a file's path, or a list of Case")
    names = [model] if isinstance(model, str | PathLike) else model
    urls = [url] if isinstance(url, str) else url or []
    models = entrants([fspath(name) for name in names], [one or "-" for one in urls])
    with ExitStack() as scratch:
        folder = Path(out or scratch.enter_context(TemporaryDirectory()))
        held = in_callers_process(lambda: Standalone([given], overrides).evaluate(models, folder))
        entries = read_entries(folder)
    for one in models:
        del entries[one.name]
    others = {line for entry in entries.values() for line in entry.seconds}
    return {line: sets for line, sets in held.items() if line not in others}
