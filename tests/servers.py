"""Real servers on loopback, for one test module: PostgreSQL, an S3 store and MLflow."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import boto3
import psycopg2
from botocore.config import Config
from tenacity import retry, stop_after_delay, wait_fixed

from helpers import serving, unavailable

patiently = retry(stop=stop_after_delay(120), wait=wait_fixed(0.3), reraise=True)


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed: run `make servers`")


@contextmanager
def running(command, end=signal.SIGTERM, **options):
    with subprocess.Popen(command, **options) as server:
        try:
            yield
        finally:
            server.send_signal(end)


@contextmanager
def postgresql(password):
    """It refuses to run as root, so it is shown another user."""
    user = ["unshare", "--map-user=1000"] if os.geteuid() == 0 else []
    [port] = free_ports(1)
    with TemporaryDirectory() as folder:
        create = [program("initdb"), "-U", "mlflow", "--auth=scram-sha-256", "--no-sync"]
        create += ["--pwfile", secret := f"{folder}/password", f"{folder}/data"]
        Path(secret).write_text(password)
        subprocess.run([*user, *create], check=True)
        start = [program("postgres"), "-D", f"{folder}/data", "-F", "-k", "", "-p", str(port)]
        with running([*user, *start, "-h", "127.0.0.1"]):
            uri = f"postgresql://mlflow:{password}@127.0.0.1:{port}/postgres"
            patiently(psycopg2.connect)(uri).close()
            yield uri


@contextmanager
def s3_store(folder, environment):
    """With the keys in the environment, and a bucket each for DVC and MLflow."""
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = free_ports(len(names))
    command = [program("weed"), "server", f"-dir={folder}", "-s3", "-s3.port.iceberg=0"]
    command += [f"-{name}=127.0.0.1" for name in ("ip", "ip.bind", "s3.ip.bind")]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=40"]
    command += ["-volume.preStopSeconds=0", *map("-{}={}".format, names, ports)]
    with running(command, signal.SIGKILL, env=environment, cwd=folder):
        client = boto3.client(
            "s3",
            endpoint_url=(url := f"http://127.0.0.1:{ports[0]}"),
            aws_access_key_id=environment["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=environment["AWS_SECRET_ACCESS_KEY"],
            config=Config(region_name="us-east-1", retries={"max_attempts": 0}),
        )
        for bucket in ("dvc", "mlflow"):
            patiently(client.create_bucket)(Bucket=bucket)
        yield url, client


def mlflow_server(store, artifacts, environment, port=None):
    command = ["mlflow", "server", "--workers", "1", "--backend-store-uri", store]
    environment = environment | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command += ["--artifacts-destination", artifacts]
    return serving(command, "health", port=port, env=environment)
