"""`diagtree compare`: bring the SFT model up to date, then run the `compare` flow."""

from collections.abc import Sequence

from diagtree.ops.comparison.plan import Request, Split
from diagtree.ops.inputs import check_inputs
from diagtree.ops.layout import COMPARE, CONF
from diagtree.ops.pipeline import choose_settings, in_project, reproduce, require_project
from diagtree.ops.prefect_server import prefect_server
from diagtree.ops.stage import loaded_flow
from diagtree.report.table import print_standings
from diagtree.utils.files import read_json


def compare_algorithms(
    arguments: Sequence[str], seeds: int, tokens: int, split: Split, jobs: int
) -> None:
    require_project()
    request = Request.of(arguments)
    trials = request.trials(CONF, seeds, tokens, split)
    for trial in trials[: len(request.contenders)]:
        check_inputs(trial.config)
    with in_project():
        config = choose_settings(request.project_overrides).config
        with prefect_server():
            reproduce("world_model", "sft")
            with loaded_flow("compare") as flow:
                from diagtree.ops.tracking.runs import tracked_run

                with tracked_run(f"compare-{config.profile}", config, alone=True) as tracker:
                    flow(trials, jobs, tracker)
    print_standings(read_json(COMPARE / "results.json"), split)
    print(f"  The figures and the learning curves are in {COMPARE}")
