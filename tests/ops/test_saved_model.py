"""A saved model in use: `diagtree chat`, and the Python API."""

import asyncio
import os
import re
import shutil
import signal
import threading
from pathlib import Path

import pytest
from transformers import AutoModelForTokenClassification
from typer.testing import CliRunner

import diagtree
from diagtree.cli import app
from diagtree.ops.chat import Person
from diagtree.rl.tree import Decision
from diagtree.rollout.worker import Validation
from diagtree.utils.errors import InputError
from helpers import SMALL_RUN, documented, make_config, plain_value, read_lines, write_lines
from loops import started

pytestmark = pytest.mark.xdist_group("saved_model")
SETTINGS = ["actions=ask", "algorithm=atpo_plus", "algorithm.value=both"]
MODEL = "outputs/train/model"


@pytest.fixture(scope="module")
def trained(tmp_path_factory, sft_folder, cases):
    folder, config = tmp_path_factory.mktemp("trained"), make_config(*SMALL_RUN, *SETTINGS)
    with started(config, sft_folder, cases, cases[:2], folder / "outputs/train") as run:
        run.train()
        run.keep_if_best(Validation(99, 1, 0, 0), run.trainer)  # the last round, however it did
    (folder / MODEL / "README.md").write_text("---\nfrom_scratch: true\n---\n")
    write_lines(folder / "mine.jsonl", [case.record() for case in cases[:40]])
    return folder


@pytest.fixture
def here(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "here"))


def chat(*arguments, typed=None):
    command = ["chat", "--cases=mine.jsonl", *SETTINGS, *arguments]
    result = CliRunner().invoke(app, command, input=typed, catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def said_by(speaker, output):
    return re.findall(rf"^{speaker}: +(.*)", output, re.MULTILINE)


def test_watching_shows_the_dialogue_of_evaluation_and_the_values_of_search(here, cases):
    output = chat("--watch", f"--case={cases[3].id}")
    diagtree.evaluate(MODEL, [cases[3]], "profile=quick", *SETTINGS, out="results")
    line = read_lines(Path("results/transcripts.jsonl"))[0]
    replies = [one["content"] for one in line["messages"] if one["role"] == "assistant"]
    assert said_by("Doctor", output) == replies
    verdict = "Right" if line["correct"] else "Wrong"
    assert (
        said_by("Result", output)[-1]
        == f"{verdict}. The answer to {cases[3].id} is {cases[3].truth}."
    )
    values = re.findall(r"\(value (\S+) = belief (\S+) \+ critic (\S+)\)", output)
    root = diagtree.grow_tree(MODEL, cases[3], *SETTINGS).root
    assert len(values) == len(replies)
    assert values[0] == tuple(
        f"{x:.2f}" for x in (root.value, root.belief, root.value - root.belief)
    )


def test_without_a_critic_no_value_of_one_is_shown(here):
    assert "critic" in chat("--watch")
    assert "critic" not in chat("--watch", "algorithm.value=critic")
    shutil.rmtree("outputs/train/critic")
    assert re.search(r"\(belief \S+\)", chat("--watch"))


def test_what_a_person_types_reaches_the_doctor_and_never_the_terminal_as_a_command(here, cases):
    output = chat(f"--case={cases[0].id}", typed="It \x1b[2Jhurts.\n" * 4)
    assert said_by("Patient", output)[1] == "It \\x1b[2Jhurts."


def test_a_complaint_of_ones_own_has_no_verdict_and_the_input_may_end_early(here, cases):
    output = chat(typed="My head aches, a headache\n" + "no\n" * 3)
    assert "headache" in said_by("Patient", output)[0]
    assert said_by("Patient", output)[1].startswith("I do not have")
    assert re.search(r"\(critic \S+\)", output)
    assert "The answer to" not in output
    assert len(said_by("Doctor", chat(typed="\n"))) == 1


def test_with_a_complaint_of_ones_own_a_doctor_that_orders_is_given_the_results(here, agent_folder):
    shutil.copytree(agent_folder, MODEL, dirs_exist_ok=True)
    output = chat("actions=both", typed="A cough\n" + "#1\n" * 3)
    assert "Current diagnosis:" in output
    assert "The result [" in output
    assert "not available" not in said_by("Lab", output)[0]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("Yes.", "I have a fever."), ("#1", "I do not have a fever."), ("#9", "#9"), ("38", "38")],
)
def test_a_short_reply_stands_for_the_wording_of_the_cases(cases, monkeypatch, typed, meant):
    monkeypatch.setattr("diagtree.ops.chat.ask", lambda label, default: typed)
    assert asyncio.run(Person(cases).respond(cases[0], "Do you have a fever?", 0)) == meant


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--watch"], "there are no cases here"),
        (["--cases=mine.jsonl", "--case=absent"], "there is no case 'absent'"),
        (["--model=./absent"], "there is no model folder"),
    ],
)
def test_chat_says_what_is_missing(here, arguments, cause):
    with pytest.raises(InputError, match=cause):
        CliRunner().invoke(app, ["chat", *arguments], catch_exceptions=False)


def test_a_tree_is_grown_with_the_saved_critic_and_its_statistics(here, cases):
    tree = diagtree.grow_tree(Path(MODEL), cases[0], *SETTINGS, "algorithm.tau=-99")
    critic = AutoModelForTokenClassification.from_pretrained("outputs/train/critic")
    root = tree.root
    expected = plain_value(critic, root.observation_tokens, 5).item()
    assert abs(expected) > 1e-3
    assert root.value - root.belief == pytest.approx(expected, abs=1e-4)
    assert root.decision is Decision.BRANCH
    assert root.uncertainty.u2 != root.uncertainty.q_variance
    assert None not in [child.advantage for child in root.children]
    assert len(diagtree.grow_tree(MODEL, cases[0], "algorithm=ppo").root.children) == 1


def test_the_documented_example_runs_inside_an_event_loop_as_in_a_notebook(here, agent_folder):
    shutil.copytree(agent_folder, MODEL, dirs_exist_ok=True)
    Path("outputs/prepare/test").mkdir(parents=True)
    shutil.copy("mine.jsonl", "outputs/prepare/test/clinic.jsonl")
    names = {}

    async def cell():
        exec(documented("python.md", "python"), names)

    asyncio.run(cell())
    assert names["metrics"][MODEL]["cases"]["cases"] == 20
    assert names["tree"].case == names["cases"][0].id


def test_an_interrupt_stops_an_evaluation_and_leaves_no_thread(server, cases, tmp_path):
    released = threading.Event()

    def reply(request):
        os.kill(os.getpid(), signal.SIGINT)
        released.wait()

    server.reply, before = reply, signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            diagtree.evaluate("remote", cases[:1], "profile=quick", url=server.url, out=tmp_path)
    finally:
        signal.signal(signal.SIGINT, before)
        released.set()
    assert not (tmp_path / "metrics.json").exists()
    assert len(server.requests) == 1
