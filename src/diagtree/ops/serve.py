"""`diagtree serve`: runs the `pipeline` flow on a schedule, from this folder."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psutil

from diagtree.ops.compose import compose_settings
from diagtree.ops.dvc_commands import require_remote
from diagtree.ops.layout import CONF
from diagtree.ops.ownership import folder_name
from diagtree.ops.pipeline import require_project
from diagtree.ops.prefect_server import prefect_server
from diagtree.ops.stage import load_flow, quieten
from diagtree.utils import stopping
from diagtree.utils.errors import InputError
from diagtree.utils.terminal import notify


def serve_pipeline(cron: str, timezone: str, overrides: Sequence[str]) -> None:
    require_project()
    compose_settings(CONF, overrides)
    require_remote()
    quieten()
    stopping.listen()
    with prefect_server():
        from prefect.runner import Runner
        from prefect.schedules import Cron
        from prefect.types.entrypoint import EntrypointType

        pipeline = load_flow("pipeline")

        try:
            deployment: Any = pipeline.to_deployment(
                f"served-{folder_name()[:8]}",
                schedule=Cron(cron, timezone=timezone),
                parameters={"overrides": list(overrides)},
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
        except ValueError:
            raise InputError(
                f"--cron {cron!r} --timezone {timezone!r}: expected a schedule such as '0 2 * * *' "
                "and a zone such as Europe/Paris"
            ) from None
        notify(f"Serving pipeline/{deployment.name} at {cron!r} ({timezone}). Ctrl-C stops it.")
        runner = Runner(limit=1, pause_on_shutdown=True)
        runner.add_deployment(deployment)
        with stopping.held_off():
            asyncio.run(_until_stopped(runner))


async def _until_stopped(runner: Any) -> None:
    """A run in progress gets the time to save its checkpoint. Prefect would kill it."""
    others = set(psutil.Process().children())
    serving = asyncio.create_task(runner.start())
    await asyncio.sleep(0)
    stopping.listen()  # the runner has just put in a handler of its own
    while not (serving.done() or stopping.requested()):
        await asyncio.sleep(0.2)
    for run in set(psutil.Process().children()) - others:
        with suppress(psutil.NoSuchProcess):
            run.terminate()
    # Until its process has gone, or stopping would mark even a completed run as cancelled.
    while not (serving.done() or runner.has_slots_available()):
        await asyncio.sleep(0.05)
    if runner.started:
        await runner.astop()
    await serving
