"""`diagtree ui`: MLflow and Prefect on this project's data, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import httpx

from diagtree.ops.layout import STATE
from diagtree.ops.pipeline import require_project
from diagtree.ops.prefect_server import START_SECONDS, local_server, users_server
from diagtree.ops.stage import quieten
from diagtree.utils import stopping
from diagtree.utils.errors import DiagtreeError, InputError


def show_ui(mlflow_port: int, prefect_port: int, *, browser: bool) -> None:
    """Until it is stopped. For a server of the user's own, it only gives the address."""
    require_project()
    quieten()
    stopping.listen()
    with suppress(KeyboardInterrupt), ExitStack() as servers:
        mlflow, prefect = os.environ.get("MLFLOW_TRACKING_URI", ""), users_server()
        if not prefect:
            prefect_port = _free(prefect_port, "--prefect-port")
        if not mlflow.startswith(("http:", "https:")):
            mlflow = servers.enter_context(_mlflow(_free(mlflow_port, "--mlflow-port")))
        prefect = prefect or servers.enter_context(local_server(ui_port=prefect_port))
        for name, address in {"MLflow": mlflow, "Prefect": prefect.removesuffix("/api")}.items():
            shown = str(httpx.URL(address).copy_with(userinfo=b""))
            print(f"{name}: {shown}", flush=True)
            if browser:
                webbrowser.open(shown)
        print("Ctrl-C stops.", flush=True)
        while True:
            time.sleep(1)


def _free(port: int, option: str) -> int:
    try:
        with socket.create_server(("127.0.0.1", port)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"port {port}: {cause}; choose another with {option}") from None


@contextmanager
def _mlflow(port: int) -> Iterator[str]:
    """Gives the address of the experiment's runs."""
    from diagtree.ops.tracking.outbox import outbox

    if not (store := outbox().deliver()):
        raise DiagtreeError("MLflow's store cannot be opened")
    url, log = f"http://127.0.0.1:{port}", STATE / "mlflow-ui.log"
    where = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    environment = {
        "MLFLOW_BACKEND_STORE_URI": store.client.tracking_uri,  # it may hold a password
        "MLFLOW_ARTIFACTS_DESTINATION": str(STATE / "artifacts"),
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with log.open("wb") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", "mlflow", "server", *where],
            env=os.environ | environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(f"{url}/health"):
            if server.poll() is not None or time.monotonic() > deadline:
                raise DiagtreeError(f"the MLflow server did not start: see {log}")
            time.sleep(0.2)
        yield f"{url}/#/experiments/{store.experiment}/runs?workflowType=machine_learning"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def _answers(url: str) -> bool:
    with suppress(httpx.HTTPError):
        return httpx.get(url, trust_env=False).is_success
    return False
