import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

import diagtree  # noqa: F401  (turns telemetry off before any library is imported)
from helpers import (
    ROOT,
    ScriptedServer,
    fit_world_model,
    make_config,
    random_model,
    teach_model,
    unavailable,
)

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Whatever uses one of these, itself or through another fixture, is slow.
SLOW_FIXTURES = {"made_once", "smol_tokenizer", "encoder", "in_project", "users_prefect"}


def pytest_addoption(parser):
    parser.addoption(
        "--models", type=Path, help="a folder in which the tests' trained models are made or found"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture go to one worker, and the long pipeline tests go first."""
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("vllm"):
            item.add_marker(pytest.mark.xdist_group("vllm"))
        elif item.get_closest_marker("pipeline"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    items.sort(key=lambda item: not item.get_closest_marker("pipeline"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("vllm") and find_spec("vllm") is None:
        unavailable("vLLM is not installed")


@pytest.fixture(scope="session")
def config():
    return make_config()


@pytest.fixture(scope="session")
def clinic():
    from diagtree.data.recipes import read_recipe

    return read_recipe(ROOT / "conf/sets/clinic.yaml")


@pytest.fixture(scope="session")
def cases(clinic):
    from itertools import islice

    return list(islice(clinic.generate("train", 0), 200))


@pytest.fixture(scope="session")
def treating_clinic():
    from diagtree.data.recipes import read_recipe

    return read_recipe(ROOT / "conf/sets/treating_clinic.yaml")


@pytest.fixture(scope="session")
def treated_cases(treating_clinic):
    from itertools import islice

    return list(islice(treating_clinic.generate("train", 0), 300))


@pytest.fixture(scope="session")
def random_folder(tmp_path_factory):
    """An untrained model with tied embeddings and grouped key heads."""
    folder = tmp_path_factory.mktemp("random")
    random_model("qwen3").save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def models_folder(pytestconfig, tmp_path_factory):
    """The same for all of xdist's workers, each of which has a temporary folder inside it."""
    own = tmp_path_factory.getbasetemp()
    common = own.parent if hasattr(pytestconfig, "workerinput") else own
    return pytestconfig.getoption("--models") or common / "models"


@pytest.fixture(scope="session")
def made_once(models_folder):
    """Gives the folder of that name, which the first worker to ask fills with `make`."""
    models_folder.mkdir(parents=True, exist_ok=True)

    def made(name, make, *arguments):
        folder, partial = models_folder / name, models_folder / f"{name}.partial"
        with FileLock(models_folder / f"{name}.lock"):
            if not folder.exists():
                partial.mkdir(exist_ok=True)
                make(partial, *arguments)
                partial.rename(folder)
        return folder

    return made


@pytest.fixture(scope="session")
def sft_folder(made_once, cases):
    """A tiny model that has mostly learnt to ask and answer."""
    return made_once("sft", teach_model, cases, "actions=ask") / "trained"


@pytest.fixture(scope="session")
def agent_folder(made_once, cases):
    """One that orders exams too."""
    return made_once("agent", teach_model, cases) / "trained"


@pytest.fixture(scope="session")
def clinician_folder(made_once, treated_cases):
    """One that also treats, and answers with a differential."""
    settings = "actions=all", "answer=differential"
    return made_once("clinician", teach_model, treated_cases, *settings) / "trained"


@pytest.fixture(scope="session")
def world_folder(made_once, clinic):
    """A tiny world model that has roughly learnt the clinic's results."""
    return made_once("world", fit_world_model, clinic)


@pytest.fixture(autouse=True)
def own_cache_and_no_backoff(tmp_path, monkeypatch):
    """Verdicts stay out of the user's cache, and retries do not wait."""
    monkeypatch.setattr("diagtree.env.llm_judge.user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr("diagtree.inference.endpoint._BACKOFF", lambda state: 0)


@pytest.fixture(scope="session")
def encoder():
    from diagtree.inference.encoder import find_encoder
    from diagtree.utils.errors import InputError

    try:
        return find_encoder(None)
    except InputError:
        unavailable("the sentence encoder cannot be downloaded")


@pytest.fixture(scope="session")
def smol_tokenizer():
    from transformers import AutoTokenizer

    model = make_config("profile=smol").model
    try:
        return AutoTokenizer.from_pretrained(model.name, revision=model.revision)
    except OSError:
        unavailable("SmolLM2's tokenizer cannot be downloaded")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0)
    with ScriptedServer() as running:
        yield running


@pytest.fixture
def conf(tmp_path):
    """A project's conf/ with none of its own settings, and no overrides in force."""
    shutil.copytree(ROOT / "conf/sets", tmp_path / "conf/sets")
    (tmp_path / "conf/algorithm").mkdir()
    (tmp_path / "conf/config.yaml").touch()
    return tmp_path / "conf"


@pytest.fixture
def in_project(tmp_path, monkeypatch):
    """The test runs in a project of its own, which has run nothing."""
    from benchmarks.overhead import copy_project
    from diagtree.ops.tracking.outbox import outbox

    copy_project(folder := tmp_path / "project")
    (folder / "outputs/prepare").mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    subprocess.run(["git", "init", "--quiet"], check=True)
    outbox.cache_clear()


@pytest.fixture(scope="module")
def users_prefect(tmp_path_factory):
    from projects import Project

    host = Project(tmp_path_factory.mktemp("prefect"))
    (host.folder / ".diagtree/prefect").mkdir(parents=True)
    with host.serving("prefect", "server", "start", "--no-ui", health="api/health") as url:
        yield f"{url}/api"


@pytest.fixture(scope="session")
def public_data():
    """The folder of public sets, which the repository may not hold."""
    if not (folder := os.environ.get("DIAGTREE_DATA_MIRROR")):
        pytest.skip("DIAGTREE_DATA_MIRROR does not name a folder with the public sets")
    return folder


@pytest.fixture
def small_pieces(monkeypatch):
    """So that a tiny model moves in many pieces, as a real one does."""
    monkeypatch.setattr("diagtree.models.pieces._LEAST_NUMBERS", 1)
