"""Comparing algorithms: the plan, a run to its budget, and what is kept."""

import re

import pytest

from diagtree.data.splits import prepare
from diagtree.eval.comparison import Finished, Point, Score
from diagtree.ops.compare import Comparison
from diagtree.ops.layout import CASES, SFT
from diagtree.ops.trials import MARKS, Archive, run_trial
from diagtree.utils.errors import InputError
from helpers import SMALL_RUN, documented, make_config, read_lines, write_lines


def planned(conf, *arguments, seeds=1, tokens=1500, split="test"):
    comparison = Comparison.of([*arguments, *SMALL_RUN, "train.rounds=9", "actions=ask"])
    return comparison.trials(conf, seeds, tokens, split)


@pytest.fixture
def prepared(tmp_path, monkeypatch, cases, sft_folder):
    """The outputs of the stages up to `sft`."""
    monkeypatch.chdir(tmp_path)
    parts = {"train": cases[:140], "valid": cases[140:170], "clinic": cases[170:190]}
    for name, part in parts.items():
        write_lines(tmp_path / f"{name}.jsonl", [case.record() for case in part])
    sources = ["data.train=train.jsonl", "data.valid=valid.jsonl", "data.test=clinic.jsonl"]
    prepare(make_config(*sources).data, CASES)
    SFT.mkdir()
    (SFT / "model").symlink_to(sft_folder)


def test_each_contender_has_its_own_settings_and_the_same_seeds(conf):
    own = "atpo:algorithm.tau=1,loss.kl=0"
    trials = planned(conf, "grpo", own, "seed=4", "loss.kl=0.5", seeds=2)
    assert [(t.name, t.seed) for t in trials] == [("grpo", 4), (own, 4), ("grpo", 5), (own, 5)]
    assert [(t.config.algorithm.kind, t.config.loss.kl) for t in trials[:2]] == [
        ("grpo", 0.5),
        ("atpo", 0),
    ]
    assert {t.config.seed for t in trials} == {4}


def test_only_the_overrides_that_shape_the_sft_model_or_the_test_stay_in_force():
    comparison = Comparison.of(["treepo", "train.leaf_budget=2", "reward=atpo", "sft.epochs=2"])
    assert comparison.project_overrides == ["sft.epochs=2"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name at least one algorithm"),
        (["grpo", "grpo"], "grpo is named twice"),
        (["dqn"], "dqn: algorithm=dqn: choose from atpo,"),
        (["grpo", "algorithm=atpo"], "name the algorithms as arguments"),
        (["grpo:sft.epochs=2"], "a contender may set only"),
        (["atpo", "grpo", "algorithm.tau=1"], "grpo: settings: algorithm"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(conf, arguments, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        planned(conf, *arguments)


@pytest.mark.parametrize(("split", "cases_scored"), [("test", 20), ("valid", 30)])
def test_a_run_stops_in_the_round_that_spends_its_tokens_pruned_ones_included(
    prepared, conf, tmp_path, split, cases_scored
):
    [trial], logged = planned(conf, "atpo_plus", "train.saved_trees=99", split=split), []
    result = run_trial(
        trial, SFT / "model", tmp_path / "run", lambda _, tokens: logged.append(tokens)
    )
    trees = [tree for path in tmp_path.glob("run/trees/*") for tree in read_lines(path)]
    nodes = [node for tree in trees for node in tree["nodes"]]
    assert not all(node["kept"] for node in nodes)
    assert logged[-2] < 1500 <= logged[-1] == sum(len(node["reply_tokens"]) for node in nodes)
    assert [point.tokens for point in result.curve] == [
        0,
        *(next(spent for spent in logged if spent >= mark * 1500) for mark in MARKS),
    ]
    assert result.curve[0].accuracy == result.sft.accuracy
    assert result.curve[-1].accuracy == result.trained.accuracy
    assert len(result.trained.correct) == cases_scored


def test_a_run_is_recalled_only_if_it_finished_on_the_same_inputs(prepared, conf, tmp_path):
    [trial], score = planned(conf, "grpo"), Score(correct={"a": True, "b": False}, turns=2)
    start = Point(tokens=0, seconds=0, accuracy=0.5)
    result = Finished(curve=[start], sft=score, trained=score, repeats=["a"])

    def recalled(one):
        return Archive(tmp_path / "runs", [one]).recall(one)

    archive = Archive(tmp_path / "runs", [trial])
    folder = archive.make_room(trial)
    assert archive.recall(trial) is None
    archive.keep(trial, result)
    assert recalled(trial) == result
    others = [
        planned(conf, "grpo", seeds=2)[1],
        *planned(conf, "grpo", tokens=2000),
        *planned(conf, "grpo", split="valid"),
        *planned(conf, "grpo:loss.kl=0"),
        *planned(conf, "grpo", "evaluate.max_cases=5"),
    ]
    assert not any(map(recalled, others))
    (CASES / "valid.jsonl").write_text("")
    assert recalled(trial) is None
    (folder / "result.json").write_text(result.model_dump_json()[:-9])
    assert archive.recall(trial) is None


def test_an_edit_to_a_users_algorithm_makes_its_runs_stale(prepared, conf, tmp_path, monkeypatch):
    (module := tmp_path / "edited.py").write_text(documented("extend.md", "python"))
    monkeypatch.syspath_prepend(tmp_path)
    [trial] = planned(conf, "custom:algorithm._target_=edited.BestOfFew,algorithm.tries=2")
    running = Archive(tmp_path, [trial])
    before = running.folder_of(trial)
    module.write_text(module.read_text().replace("earned - fmean(returns)", "earned"))
    assert Archive(tmp_path, [trial]).folder_of(trial) != before == running.folder_of(trial)
