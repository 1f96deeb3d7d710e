import json

import pytest
import torch

from diagtree.data.splits import CaseSet
from diagtree.env.environment import begin
from diagtree.eval.evaluation import Evaluation
from diagtree.eval.intervals import wilson_interval
from diagtree.eval.metrics import gain, score
from diagtree.eval.protocols import end_to_end
from diagtree.report.table import compare_with_reference, print_results
from helpers import CASE, ROOT, ScriptedDoctor, in_env, make_config, read_lines


def ended(case_id, answer, fact="No fever."):
    case = CASE.model_copy(update={"id": case_id, "facts": (fact,)})
    doctor = ScriptedDoctor("Question: Any fever?", f"Final Answer: {answer}")
    return in_env(lambda env: end_to_end(begin(case, env.config), doctor, env, 0))


@pytest.fixture
def evaluate(sft_folder, clinic, cases, tmp_path):
    def run(*overrides, references=False):
        tests = [CaseSet("clinic", "", cases[:30], clinic), CaseSet("[own]", "", cases, sample=5)]
        config = make_config("actions=ask", "engine.cache_gb=0.1", *overrides)
        evaluation = Evaluation(tests, config, tmp_path, tmp_path / "no_world_model")
        evaluation.add_model("sft", sft_folder, references=references)
        evaluation.add_model("trained", sft_folder, references=False)
        if references:
            evaluation.add_reference_doctors()
        return evaluation.save(), read_lines(tmp_path / "transcripts.jsonl")

    return run


def test_scores_count_unparsed_answers_as_wrong_and_outages_apart():
    finished = [
        ended("a", "A", "My fever is ANGINA."),
        ended("b", "B"),
        ended("c", None),
        ended("d", "A"),
    ]
    scores = score(finished, attempted=5)
    assert scores["accuracy_ci"] == wilson_interval(2, 4)
    assert {name: value for name, value in scores.items() if not name.endswith("_ci")} == {
        "cases": 4,
        "accuracy": 0.5,
        "turns": 2,
        "unparsed": 0.25,
        "leak_rate": 0.25,
        "failed": 1,
        "over_long": 0,
    }
    assert (
        gain(finished, [ended("b", "A"), ended("a", "A"), ended("z", "B")])["gain_over_sft"] == -0.5
    )


def test_the_results_list_the_models_then_the_references(evaluate, tmp_path, capsys):
    metrics, transcripts = evaluate(references=True)
    assert json.loads((tmp_path / "metrics.json").read_text()) == json.loads(json.dumps(metrics))
    assert {model: list(sets) for model, sets in metrics.items()} == {
        **{model: ["clinic", "[own]"] for model in ("sft", "trained", "at_once", "all_facts")},
        **{model: ["clinic"] for model in ("bayes", "bayes_at_once", "bayes_all_facts")},
    }
    assert list(metrics)[:2] == ["sft", "trained"]
    assert metrics["trained"]["clinic"]["gain_over_sft"] == 0
    assert metrics["at_once"]["clinic"]["turns"] == 1 < metrics["sft"]["clinic"]["turns"]
    for model, sets in metrics.items():
        lines = [line for line in transcripts if (line["model"], line["set"]) == (model, "clinic")]
        assert sum(line["correct"] for line in lines) / 30 == sets["clinic"]["accuracy"]
    fields = ["model", "set", "protocol", "case", "messages", "answer", "correct", "ended"]
    assert list(transcripts[0]) == [*fields, "truth", "diagnosis", "leaked"]

    print_results(metrics)
    table = capsys.readouterr().out
    assert "[own]: 5 cases" in table
    assert "trained - sft: 0.0 (" in table


def test_the_temperature_and_the_case_limit_take_effect(evaluate):
    greedy = evaluate()[1]
    assert evaluate("seed=1")[1] == greedy != evaluate("evaluate.temperature=1")[1]
    metrics, few = evaluate("evaluate.max_cases=7")
    assert [scores["cases"] for scores in metrics["sft"].values()] == [7, 5]
    assert all(line in greedy for line in few)


def test_an_outage_is_counted_as_failed_and_not_as_wrong(evaluate, server):
    server.reply = lambda request: (500, "", {}) if "of a cough" in str(request) else "No."
    patient = server.overrides("patient", retries=0)
    metrics, transcripts = evaluate(*patient, "consult.max_failed_share=1")
    scores = metrics["sft"]["clinic"]
    assert 0 < scores["failed"] == 30 - scores["cases"]
    asked = [line["messages"] for line in transcripts if len(line["messages"]) > 3]
    assert not any("of a cough" in messages[1]["content"] for messages in asked)


def test_threads_sets_torchs_threads(evaluate):
    for threads in (2, 1):
        evaluate(f"threads={threads}", "evaluate.max_cases=1")
        assert torch.get_num_threads() == threads


def test_a_run_is_compared_with_the_committed_reference():
    reference = ROOT / "reference/quick.json"
    figures = json.loads(reference.read_text())["figures"]
    run = {name: one["value"] + 0.9 * one["tolerance"] for name, one in figures.items()}
    assert len(compare_with_reference(reference, run)) == 1
    run["evaluate.trained.clinic.accuracy"] = figures["evaluate.sft.clinic.accuracy"]["value"]
    del run["evaluate.sft.clinic.exam_f1"]
    summary, *outside = compare_with_reference(reference, run)
    assert f"{len(figures) - 2} of {len(figures)} figures agree" in summary
    assert "evaluate.trained.clinic.accuracy is 0." in outside[1]
