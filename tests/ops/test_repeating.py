"""From a project's `params.yaml` back to a command that gives it."""

import shlex

import pytest

from diagtree.ops.compose import compose_settings
from diagtree.ops.layout import CONF, PARAMS
from diagtree.ops.repeating import command_for


@pytest.mark.parametrize(
    "overrides",
    [
        ["model=hub", "model.name=a/b", "sft.epochs=0"],
        ["algorithm=grpo", "algorithm.group=3", "train.actor_learning_rate=1e-5"],
        ["profile=smol", "data.train=my cases.csv", "data.fields.exams=['CRP (mg/L)','1']"],
        ["consult.instructions.ask='Say \"why\".\nThen: ask, or not.'", "actions=ask"],
    ],
)
def test_the_command_gives_an_experiments_settings_again(overrides, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CONF.mkdir()
    wanted = compose_settings(CONF, [*overrides, "report.cases=3"])
    PARAMS.write_text(wanted.files[PARAMS])
    words = shlex.split(command_for("report"))
    assert words[:4] == ["diagtree", "run", "--until", "report"]
    assert compose_settings(CONF, words[4:]).config == wanted.config
    assert "report.cases" not in command_for("train")
