"""The shipped default learns. Only its length is cut: a quarter of the rounds, and fewer tests."""

import pytest

from projects import Project

pytestmark = pytest.mark.pipeline


def test_rl_adds_at_least_ten_points_to_the_default_sft_model(tmp_path):
    project = Project(tmp_path / "project")
    shorter = ["train.rounds=20", "fidelity.cases=30", "evaluate.max_cases=500"]
    shorter += ["evaluate.references=false", "evaluate.single_turn=false"]
    project.call("diagtree", "run", "profile=quick", *shorter, "--until", "evaluate")
    metrics = project.read("outputs/evaluate/metrics.json")
    sft, trained = metrics["sft"]["clinic"], metrics["trained"]["clinic"]
    assert sft["accuracy"] > 0.45  # of four options, a guess gets a quarter
    assert trained["gain_over_sft"] > 0.1
    assert trained["gain_over_sft_ci"][0] > 0
