"""The flow to schedule: bring the project up to date, and publish what it made."""

from prefect import State, flow
from prefect.states import Crashed, Failed

from diagtree.config import STAGES
from diagtree.ops.flow_runs import logging_to_prefect, take_over
from diagtree.ops.pipeline import in_project
from diagtree.ops.stage import quieten
from diagtree.tasks.pipeline import (
    choose,
    commit_results,
    contest_champion,
    pull,
    push,
    register,
    reproduce,
)
from diagtree.utils.errors import DiagtreeError
from diagtree.utils.terminal import notify


@flow
def pipeline(overrides: list[str] | None = None) -> State[None] | None:
    quieten()
    try:
        with in_project(), logging_to_prefect():
            take_over("pipeline")
            pull(overrides or [])
            config = choose(overrides or [])
            for stage in STAGES:
                reproduce(stage)
            push(config.checkpoints)
            commit = commit_results(config.schedule)
            contest_champion(register(config, commit), config)
    except (DiagtreeError, OSError) as error:
        notify(f"error: {error}")
        return Failed(message=str(error))
    except KeyboardInterrupt:
        return Crashed(message="It was told to stop. The next run continues from its checkpoint.")
    return None
