"""MLflow's model registry: a version for each trained model, and an alias for the best."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version as installed
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_TIMEOUT
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import save_model

from diagtree.config import Config
from diagtree.data.splits import CaseSet, load_cases
from diagtree.ops.layout import CASES, TRAIN, WORLD_MODEL
from diagtree.ops.tracking.outbox import Mlflow, Record, outbox
from diagtree.ops.tracking.runs import data_hashes, tracked_stage
from diagtree.utils.errors import OutageError
from diagtree.utils.files import sha256
from diagtree.utils.store import key_for
from diagtree.utils.terminal import notify

CHAMPION = "champion"
_FILES_TAG, _CONTEST_TAG = "model_sha256", "contest"
_TRANSFER_SECONDS = 3600  # a server answers only once it has stored all of a model's file


@contextmanager
def _connected() -> Iterator[Mlflow]:
    if not (mlflow := outbox().deliver()):
        raise OutageError("MLflow does not answer, so the registry is not up to date")
    usual = MLFLOW_HTTP_REQUEST_TIMEOUT.get()
    MLFLOW_HTTP_REQUEST_TIMEOUT.set(max(usual, _TRANSFER_SECONDS))
    try:
        yield mlflow
    except MlflowException as error:
        raise OutageError(f"MLflow's registry cannot be used ({error.error_code})") from None
    finally:
        MLFLOW_HTTP_REQUEST_TIMEOUT.set(usual)


def register(config: Config, commit: str) -> str:
    """Gives the trained model's version. The same model is never registered twice."""
    name, model = config.schedule.model_name, TRAIN / "model"
    digest = key_for({path.name: sha256(path) for path in model.iterdir()})
    with _connected() as mlflow:
        client = mlflow.client
        if same := client.search_model_versions(
            f"name = '{name}' and tags.{_FILES_TAG} = '{digest}'"
        ):
            return str(same[0].version)
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(
                name, description="Research software, not medical advice."
            )
        with tracked_stage("register", config.schedule, config) as tracker:
            run_id = mlflow.id_of(Record(run=tracker.run))
            with TemporaryDirectory() as scratch:
                _package(model, config, folder := Path(scratch) / "model")
                client.log_artifacts(run_id, str(folder), "model")
            source = f"{client.get_run(run_id).info.artifact_uri}/model"
            tags = data_hashes() | {_FILES_TAG: digest, "results_commit": commit}
            version = client.create_model_version(name, source, run_id, tags).version
    notify(f"Registered as version {version} of {name}")
    return str(version)


def _package(model: Path, config: Config, folder: Path) -> None:
    needed = ("jinja2", "torch", "transformers")
    save_model(
        folder,
        python_model=str(Path(__file__).with_name("served.py")),
        artifacts={"model": str(model)},
        model_config={"reply_tokens": config.consult.reply_tokens},
        pip_requirements=[f"{name}=={installed(name).split('+')[0]}" for name in needed],
    )


def contest(version: str, config: Config) -> None:
    """Moves the alias if nobody holds it, or if this version wins. A version has one contest."""
    from diagtree.eval.comparison import hold_contest

    name = config.schedule.model_name
    with _connected() as mlflow:
        client = mlflow.client
        holder = client.get_registered_model(name).aliases.get(CHAMPION)
        if _CONTEST_TAG in client.get_model_version(name, version).tags or str(holder) == version:
            return
        wins, outcome = True, "there was no champion"
        if holder:
            with TemporaryDirectory() as scratch:
                run_id = str(client.get_model_version(name, holder).run_id)
                # Only its weights are read. The code that is stored beside them is not run.
                held = client.download_artifacts(run_id, "model/artifacts/model", scratch)
                valid = CaseSet("valid", "valid", [*load_cases(CASES / "valid.jsonl")])
                result = hold_contest(
                    TRAIN / "model", Path(held), valid, config, WORLD_MODEL / "model"
                )
            wins = result.p_value < config.schedule.significance
            outcome = f"against version {holder}, {result}"
        if wins:
            client.set_registered_model_alias(name, CHAMPION, version)
        client.set_model_version_tag(name, version, _CONTEST_TAG, outcome)
    notify(f"Version {version} is {'' if wins else 'not '}the {CHAMPION}: {outcome}")
