"""A user's own parts, by running the example in docs/extend.md."""

import re
import shlex
import sys

import pytest

from diagtree.ops.compose import compose_settings
from diagtree.ops.inputs import check_inputs
from diagtree.utils.errors import InputError
from helpers import ROOT, SMALL_RUN, documented
from loops import started


class Blocking:
    def of_turn(self, state, correct):
        return 0.0


@pytest.fixture
def example(tmp_path, monkeypatch):
    """The overrides of the documented command, with its module importable."""
    (tmp_path / "my_parts.py").write_text(documented("extend.md", "python"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(ROOT)
    yield shlex.split(documented("extend.md", "sh").replace("\\\n", ""))[2:]
    sys.modules.pop("my_parts", None)


def test_the_documented_algorithm_reward_and_patient_train(
    example, conf, sft_folder, cases, tmp_path
):
    overrides = [*SMALL_RUN, "actions=ask", "train.cases_per_round=24", *example]
    config = compose_settings(conf, overrides).config
    check_inputs(config)
    with started(config, sft_folder, cases[:160], cases[160:], tmp_path) as run:
        trees = run.train([3]).batches[3].trees
    replies = [node for tree in trees for node in tree.nodes()[1:]]
    assert {len(tree.root.children) for tree in trees} == {3}
    assert {node.reward for node in replies} == {-0.05, 0.95}
    assert {"I do n", "I have"} <= {node.observation[:6] for node in replies}
    assert "I do not remember." in {node.observation for node in replies}
    assert any(node.advantage for node in replies)
    assert run.last["actor_steps"] > 0
    assert run.last["valid_reward"] < run.last["valid_accuracy"]


def test_a_file_in_conf_makes_it_a_preset(example, conf):
    (conf / "algorithm/mine.yaml").write_text("_target_: my_parts.BestOfFew\ntries: 2\n")
    config = compose_settings(conf, ["algorithm=mine", "algorithm.tries=5"]).config
    assert config.algorithm.model_dump() == {"_target_": "my_parts.BestOfFew", "tries": 5}


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["algorithm._target_=my_parts.Absent"], "my_parts.Absent: ImportError"),
        (["algorithm._target_=my_parts.BestOfFew"], "argument: 'tries'"),
        (["algorithm._target_=diagtree.extend.Algorithm"], "give_credit"),
        ([f"reward._target_={__name__}.Blocking"], "write its of_turn with `async def`"),
        (
            ["reward._target_=my_parts.Forgetful", "reward.forgets=0"],
            "not a diagtree.extend.Reward",
        ),
        (
            ["patient._target_=my_parts.Hurried", "patient.charge=0"],
            "not a diagtree.extend.Patient",
        ),
    ],
)
def test_a_target_that_cannot_serve_is_refused_before_any_work(example, conf, overrides, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        check_inputs(compose_settings(conf, overrides).config)
