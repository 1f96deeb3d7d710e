"""The warnings about a sick run, and a report on several runs."""

import re
from pathlib import Path

import pytest

from diagtree.eval.health import of_evaluation, of_world_model
from diagtree.ops.reporting import report_on
from diagtree.rl.health import Vitals, ailments
from diagtree.utils.errors import InputError
from diagtree.utils.terminal import notify
from helpers import write_lines
from reports import text_of

WELL = Vitals(accuracy=0.5, entropy=0.3, cut_short=0.05, unread=0.1)


@pytest.mark.parametrize(
    ("change", "setting"),
    [
        ({}, None),
        ({"cut_short": 0.2}, "consult.reply_tokens"),
        ({"unread": 0.3}, "consult.instructions"),
        ({"accuracy": 0.0}, "judge"),
        ({"entropy": 0.01}, "loss.entropy"),
        ({"entropy": 0.01, "accuracy": 0.95}, None),
    ],
)
def test_each_sign_in_the_last_rounds_names_its_setting(change, setting):
    found = ailments([WELL] * 5 + [WELL._replace(**change)] * 5)
    assert [setting in warning for _, warning in found] == ([True] if setting else [])


def test_a_dialogue_that_ran_out_of_tokens_is_not_also_called_unread():
    def warnings(**scores):
        return [*of_evaluation({"m": {"set": {"cases": 10, **scores}}}, ["m"])]

    assert warnings(over_long=1, unparsed=0.2) == []
    assert warnings(over_long=9, single_turns_over_long=9) == []
    [cut], [unread] = warnings(over_long=5, unparsed=0.5), warnings(over_long=0, unparsed=0.5)
    assert "consult.reply_tokens" in cut
    assert "consult.instructions" in unread


@pytest.mark.parametrize(("similarity", "count"), [(0.8, 1), (3.0, 0)])
def test_a_world_model_is_held_to_its_baseline(similarity, count):
    lines = {"world_model": {"step_similarity": similarity}, "baseline": {"step_similarity": 1.1}}
    assert len([*of_world_model(lines), *of_world_model({})]) == count


def test_a_notice_cannot_command_the_terminal(capsys):
    notify("case \x1b[2J")
    assert capsys.readouterr().err == "case \\x1b[2J\n"


def test_runs_are_paired_only_on_the_cases_that_both_had(tmp_path, monkeypatch, no_plots):
    def write(folder, verdicts):
        said = [[{"role": "user", "content": text} for text in ("", one)] for one in verdicts]
        lines = [
            {"model": "m", "set": "s", "protocol": "end_to_end", "case": str(place), "answer": None}
            | {"messages": messages, "correct": correct, "ended": "answered"}
            for place, (messages, correct) in enumerate(zip(said, verdicts.values(), strict=True))
        ]
        Path(folder).mkdir()
        write_lines(Path(folder, "transcripts.jsonl"), lines)
        Path(folder, "metrics.json").write_text('{"m": {"s": {"cases": 5}}}')

    monkeypatch.chdir(tmp_path)
    write("a", {"p": True, "q": False, "r": False, "s": True, "ours": False})
    write("b", {"theirs": True, "p": True, "q": True, "r": True, "s": False})  # so the ids shift
    page = text_of(report_on(["a", "b"], None, []))
    assert re.search(r"b / m s \+25\.0 \S+ to \S+ 4 2 1 ", page)
    assert "do not record their settings: a, b" in page
    with pytest.raises(InputError, match="there is no folder c"):
        report_on(["a", "c"], None, [])
