"""What makes a stage stale, for DVC, checkpoints, comparisons and the journal alike."""

import shutil
from pathlib import Path

import grimp
import pytest
import yaml

from diagtree.config import STAGES
from diagtree.data.splits import CaseSet
from diagtree.eval.evaluation import Evaluation
from diagtree.inference.config import EndpointConfig
from diagtree.ops.compare import Trial
from diagtree.ops.project import installed_fingerprints
from diagtree.ops.trials import Archive
from diagtree.utils import fingerprint as fingerprints
from diagtree.utils.fingerprint import code_of, fingerprint
from helpers import CASE, ROOT, make_config

# These run the stages and decide no output, so a change to them makes none stale.
PLUMBING = ("diagtree.config", "diagtree.ops")


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("diagtree", cache_dir=None, exclude_type_checking_imports=True)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A copy of the package, which is taken for the installed one."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(fingerprints.PACKAGE, copy := tmp_path / "diagtree", ignore=ignored)
    monkeypatch.setattr(fingerprints, "PACKAGE", copy)
    monkeypatch.chdir(tmp_path)
    return copy


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_depends_on_each_package_that_it_imports(graph, stage):
    reached, waiting = set(), [f"diagtree.flows.{stage}"]
    while waiting:
        if (module := waiting.pop()) not in reached and not module.startswith(PLUMBING):
            reached.add(module)
            waiting += graph.find_modules_directly_imported_by(module)
    files = {file.removesuffix(".py").removesuffix("/__init__") for file in code_of(stage)}
    listed = {f"diagtree.{file.replace('/', '.')}" for file in files}
    assert reached - listed <= {"diagtree", "diagtree.tasks"}
    deps = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"][stage]["deps"]
    packages = {Path(dep).parts[2].removesuffix(".py") for dep in deps if dep.startswith("src")}
    assert packages - {name.split(".")[1] for name in reached - {"diagtree"}} <= {"toy"}


def test_settings_inputs_and_named_files_count_but_pacing_and_a_card_do_not(installed):
    def changes(*overrides):
        config = make_config("judge.synonyms=names.yaml", *overrides).part(STAGES["train"])
        return fingerprint("train", config)

    Path("outputs/sft/model").mkdir(parents=True)
    before = changes()
    Path("outputs/sft/model/README.md").write_text("A card.")
    assert changes("threads=7", "consult.concurrency=1", "sft.epochs=9").key == before.key
    for path in ("names.yaml", "outputs/sft/model/model.safetensors"):
        Path(path).write_text("new")
    assert set(changes("seed=1").changes_since(before)) == {
        "seed",
        "names.yaml",
        "outputs/sft/model/model.safetensors",
    }


def test_an_edit_to_the_code_is_stale_for_all_who_ask(installed, server, config):
    def asked():
        """The journal keeps the outcomes, as they are not saved. One is always done again."""
        server.requests.clear()
        cases = [CASE, CASE.model_copy(update={"id": "c2"})]
        endpoint = EndpointConfig(
            url=server.url,
            model="m",
            temperature=0.0,
            max_tokens=9,
            **config.evaluate.endpoint.model_dump(),
        )
        evaluation = Evaluation([CaseSet("set", "", cases)], config, Path("out"), Path("none"))
        evaluation.add_model("m", endpoint, references=False)
        trial = Trial("atpo", 0, config, 9, "test")
        return {
            "dvc": installed_fingerprints()[Path("fingerprints/train.sha256")],
            "checkpoint": fingerprint("train", config.part(STAGES["train"])).key,
            "comparison": Archive(Path(), [trial]).folder_of(trial),
            "journal": len(server.requests),
        }

    server.reply = lambda request: "Final Answer: A"
    asked()
    before = asked()
    (installed / "ops/ui.py").write_text("# edited")
    assert asked() == before
    (installed / "env/reward.py").write_text("# edited")
    assert [who for who, answer in asked().items() if answer == before[who]] == []
