"""One Prefect server for a whole run. Prefect's own would start again in every stage."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from diagtree.ops.dvc_commands import records_folder
from diagtree.ops.ownership import creating
from diagtree.utils.errors import DiagtreeError
from diagtree.utils.terminal import notify

START_SECONDS = 180
# With fewer garbage collections, which take seconds of its start. Its input closes if we die.
_UVICORN = """
import gc, os, threading, uvicorn
threading.Thread(target=lambda: os.read(0, 1) or os._exit(1), daemon=True).start()
gc.set_threshold(100_000)
uvicorn.main()
"""


def _home() -> Path:
    return (records_folder() / "prefect").resolve()


def users_server() -> str | None:
    """From the environment, or from any of Prefect's own files of settings."""
    if url := os.environ.get("PREFECT_API_URL"):
        return url
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


@contextmanager
def prefect_server(meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Inside, this process and its children reach the user's server, or else a local one."""
    with ExitStack() as running:
        url = users_server() or running.enter_context(local_server(meanwhile=meanwhile))
        os.environ["PREFECT_API_URL"] = url
        from prefect.context import refresh_global_settings_context

        refresh_global_settings_context()  # it read its settings as it was imported
        if os.environ.get("PREFECT_HOME") == str(_home()):
            from prefect.logging.handlers import APILogHandler
            from prefect.settings import PREFECT_FLOWS_HEARTBEAT_FREQUENCY, temporary_settings

            running.callback(APILogHandler().flush)  # while the server is still there
            # Nothing listens to them on this server, and they delay each flow's end by a second.
            running.enter_context(temporary_settings({PREFECT_FLOWS_HEARTBEAT_FREQUENCY: None}))
        yield


@contextmanager
def local_server(
    ui_port: int | None = None, meanwhile: Callable[[], object] = lambda: None
) -> Iterator[str]:
    """Gives its API's address. One with a UI only shows the data: it schedules nothing."""
    (home := _home()).mkdir(parents=True, exist_ok=True)
    log = home / ("server.log" if ui_port is None else "ui.log")
    notify("Starting a local Prefect server")
    with ExitStack() as running:
        with creating(home / "prefect.db"):
            url = running.enter_context(_started(home, log, ui_port))
            meanwhile()
            try:
                # The socket is already listening, so this one request waits for the start.
                answer = httpx.get(f"{url}/health", timeout=START_SECONDS, trust_env=False)
                answer.raise_for_status()
            except httpx.HTTPError:
                raise DiagtreeError(f"the local Prefect server did not start: see {log}") from None
        yield url


@contextmanager
def _started(home: Path, log: Path, ui_port: int | None) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", ui_port or 0)) as listener, log.open("wb") as output:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        os.environ |= {"PREFECT_HOME": str(home), "PREFECT_API_URL": url}
        own = {"PREFECT_SERVER_UI_ENABLED": "false"}
        if ui_port is not None:
            own = {
                "PREFECT__SERVER_WEBSERVER_ONLY": "1",
                "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
                "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
            }
        application = ["--factory", "prefect.server.api.server:create_app", "--no-access-log"]
        server = subprocess.Popen(
            [sys.executable, "-c", _UVICORN, "--fd", str(listener.fileno()), *application],
            pass_fds=[listener.fileno()],
            env=os.environ | own | {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING"},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,  # out of Ctrl-C's reach, to record how the flows ended
        )
    with server:
        try:
            yield url
        finally:
            del os.environ["PREFECT_API_URL"]
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(timeout=20)
