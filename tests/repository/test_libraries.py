"""Each library's private parts are reached from one module, under a bound on its version."""

import re
import tomllib

import pytest
from packaging.requirements import Requirement

from helpers import ROOT

# The signs of reaching in, and the one module that may.
PRIVATE = {
    "deepspeed": (r"deepspeed\.ops|__compatible_ops__", "trainer/optimizer.py"),
    "dvc": (r"from dvc\b|^ *import dvc\b|\.dvc/tmp|rwlock|\._?fs\b", "ops/dvc_commands.py"),
    "mlflow": (r"mlflow\.(tracing|store)|update \{?\w+\}? set", "ops/tracking/internals.py"),
    "openpyxl": (r"openpyxl[\w.]*\._|\b(sheet|book)\._", "data/tables/workbook.py"),
    "prefect": (r"prefect\.(server|_internal)|PREFECT__SERVER|\.fn = ", "ops/prefect_server.py"),
    "torch": (r"torch\.(ops|_C)\b", "models/cpu_operators.py"),
    "vllm": (r"vllm\.model_executor", "inference/vllm_worker.py"),
}


@pytest.mark.parametrize("library", PRIVATE)
def test_one_module_reaches_in_and_the_version_is_bounded(library):
    signs, module = PRIVATE[library]
    files = [file for name in ("src", "flows", "tasks") for file in (ROOT / name).rglob("*.py")]
    reaching = {file for file in files if re.search(signs, file.read_text("utf-8"), re.M)}
    assert reaching == {ROOT / "src/diagtree" / module}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = map(Requirement, project["dependencies"] + project["optional-dependencies"]["vllm"])
    [bounds] = (one.specifier for one in listed if one.name == library)
    assert "<" in {bound.operator for bound in bounds}
