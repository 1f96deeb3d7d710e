import html
import json
import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from diagtree.report.calibration import State, calibrate
from diagtree.report.records import SavedTree, read_evaluation
from diagtree.report.results import Confusion, commonest
from diagtree.report.samples import sample_trees
from diagtree.rl.tree import Decision, Node, Tree
from diagtree.utils.errors import InputError
from reports import (
    browsing,
    build,
    embedded,
    grown,
    outcome,
    text_of,
    write_curves,
    write_evaluation,
    write_trees,
)

pytestmark = pytest.mark.xdist_group("browser")

MARKUP = "</script><!--<script><img src=x onerror=\"alert('&amp;')\">$\\frac{$ {{ 7 * 7 }} 咳嗽"
# A case's truth, then what sft and trained say.
ANSWERS = [
    ("Flu", "Flu", "Flu"),
    ("Flu", "Cold", "Flu"),
    ("Flu", "cold.", "Flu"),
    ("Asthma", "Asthma", "Flu"),
    ("Asthma", None, "Flu"),
    ("Gout", "Cold", "Gout"),
]


def evaluate(folder):
    lines = {}
    for place, model in enumerate(["sft", "trained"], start=1):
        ward = [outcome(f"c{n}", one[0], one[place], exams=True) for n, one in enumerate(ANSWERS)]
        lines[model, "ward"], lines[model, "ward_without_repeats"] = ward, ward[:3]
        lines[model, "quiz"] = [outcome("q0", "Gout", "Gout", words="My toe hurts.")]
    lines["at_once", "ward"] = [outcome(f"c{n}", one[0], "Flu") for n, one in enumerate(ANSWERS)]
    write_evaluation(folder, lines)


def searched(case, seed):
    return grown(case, "atpo_plus", "algorithm.tau=0.3", "algorithm.bypass=0.3", seed=seed)


def saved(tree):
    return SavedTree.model_validate(tree.record(1))


@pytest.fixture(scope="module")
def trees():
    return {n: [searched(f"t{n}{x}", 10 * n + ord(x)) for x in "abc"] for n in range(1, 10)}


@pytest.fixture(scope="module")
def run(tmp_path_factory, trees):
    folder = tmp_path_factory.mktemp("run")
    evaluate(folder)
    write_curves(folder)
    for number, own in trees.items():
        write_trees(folder, number, own)
    build(folder)
    return folder


@pytest.mark.slow
def test_the_explorer_shows_each_decision_and_dialogue(run, trees):
    every = [(number, tree) for number, own in trees.items() for tree in own]
    with browsing(run / "index.html") as page:
        for decision, words in [
            (Decision.BUDGET, "leaf budget"),
            (Decision.BYPASS, "a random share"),
            (Decision.BRANCH, "was above τ = 0.30, so all 4 replies were kept"),
            (Decision.PRUNE, "was not above τ = 0.30, so one of the 4 replies"),
        ]:
            number, tree, node = next(
                (number, tree, node)
                for number, tree in every
                for node in tree.nodes()[1:]
                if node.decision is decision
            )
            page.locator("#round").fill(str(number - 1))
            entry = page.locator("#case option", has_text=f"{tree.case} · Flu")
            page.locator("#case").select_option(entry.get_attribute("value"))
            expect(page.locator(".node.kept")).to_have_count(len(tree.nodes()))
            page.locator(".node", has_text=node.reply.removeprefix("Question: ")).click()
            expect(page.locator(".decision")).to_contain_text(words)
            expect(page.locator("#dialogue .own p")).to_have_text([node.reply, node.observation])
        unsure, figures = node.uncertainty, page.locator("#figures")
        for name, value in [("U₁", unsure.u1), ("U", unsure.total), ("Value", node.value)]:
            expect(figures).to_contain_text(f"{name}{value:.2f}")
        expect(figures).to_contain_text("0.3 U₁ + 0.7 U₂")

        page.keyboard.press("ArrowRight")
        expect(page.locator("#dialogue .own").first).to_contain_text(node.kept_children[0].reply)
        page.keyboard.press("ArrowLeft")
        chosen = page.locator(".node:focus[aria-current=true]")
        expect(chosen.locator(".number")).to_have_text(f"{node.value:.2f}")

        chosen, fill = page.locator(".node[aria-current=true]"), "e => e.style.cssText"
        by_value = chosen.evaluate(fill)
        page.get_by_label("Advantage", exact=True).check()
        expect(chosen.locator(".number")).to_contain_text(f"{abs(node.advantage):.2f}")
        expect(page.locator("#scale")).to_contain_text("Advantage")
        assert chosen.evaluate(fill) != by_value

        boxes = page.locator(".node").evaluate_all("es => es.map(e => e.getBoundingClientRect())")
        assert len(boxes) == len(tree.nodes(pruned=True)) > len(tree.nodes())
        for box in boxes:
            column = [other for other in boxes if other["x"] == box["x"]]
            assert sum(box["top"] <= other["top"] < box["bottom"] for other in column) == 1
        page.locator(".node.pruned").first.click()
        expect(figures).to_contain_text("It was still trained on")
        page.locator("#show-pruned").uncheck()
        expect(page.locator(".node")).to_have_count(len(tree.nodes()))
        page.locator("#show-labels").uncheck()
        expect(page.locator(".node .label").first).to_be_hidden()

        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375


@pytest.mark.slow
def test_transcripts_are_searched_filtered_and_compared(run):
    with browsing(run / "index.html") as page:

        def listed(*cases):
            expect(page.locator("#rows .name")).to_have_text([re.compile(f"^{c}") for c in cases])

        for label, cases in [
            ("Fixed by RL", ["c1", "c2", "c5"]),
            ("Broken by RL", ["c3"]),
            ("Wrong for both", ["c4"]),
            ("Wrong: trained", ["c3", "c4"]),
            ("Right: trained", ["c0", "c1", "c2", "c5"]),
        ]:
            page.locator("#outcome").select_option(label=label)
            listed(*cases)
        page.locator("#search").fill("GOUT fever")
        listed("c5")
        expect(page.locator("#reading h4")).to_have_text(["sft✗ wrong", "trained✓ right"])
        expect(page.locator("#reading mark").last).to_have_text("fever")
        page.locator("#search").fill("You are a doctor")
        listed()

        page.locator("#confusions tr", has_text="Flu Cold").get_by_role("button").first.click()
        listed("c1", "c2")
        page.locator("#rows button").first.press("ArrowDown")
        expect(page.locator("#reading h3")).to_contain_text("c2")
        page.locator("#confusion").click()
        page.locator("#protocol").select_option("order")
        expect(page.locator("#matches")).to_have_text("6 of 6 orders")
        page.locator("#left").select_option(label="at_once")
        expect(page.locator("#reading article").first).to_contain_text("No transcript")

        page.locator("#transcripts .set-menu select").select_option("quiz")
        listed("q0")
        expect(page.locator("#results .note:visible")).to_contain_text("quiz has 1 case.")


@pytest.mark.slow
def test_markup_stays_text_in_a_sandboxed_frame(tmp_path):
    outcomes = [
        outcome(case, MARKUP, f"No {MARKUP}", words=MARKUP) for case in (MARKUP, "__proto__")
    ]
    write_evaluation(tmp_path, {("__proto__", MARKUP): outcomes, (MARKUP, MARKUP): outcomes})
    tree = grown(MARKUP, "grpo", words=MARKUP)
    first = tree.root.children[0]
    first.reply = f"<think>{MARKUP}</think>\n{first.reply}"
    write_trees(tmp_path, 1, [tree], truth=MARKUP)
    framed, source = tmp_path / "framed.html", html.escape(build(tmp_path).read_text("utf-8"))
    frame = f'<iframe sandbox="allow-scripts" width="1200" height="850" srcdoc="{source}"></iframe>'
    framed.write_text(f'<meta charset="utf-8">{frame}', "utf-8")
    with browsing(framed) as outer:
        page = outer.frame_locator("iframe")
        page.get_by_role("link", name="Trees").click()
        expect(page.get_by_label("Value", exact=True)).to_be_disabled()  # GRPO has none
        page.locator(".node.ask").first.click()
        page.get_by_text("Thinking").click()
        expect(page.locator("#dialogue details[open] p")).to_have_text(MARKUP)
        page.locator("#right").select_option(index=1)
        page.locator("#search").fill("$\\frac{$")
        expect(page.locator("#rows .name")).to_have_text([MARKUP * 2, f"__proto__{MARKUP}"])
        places = ["#results h2", ".tile h3", ".lines tbody", "#case", "#opening", "#dialogue"]
        places += [".confusions td", "#left", "#reading h3", ".pair h4 >> nth=1", ".pair .message"]
        for place in places:
            expect(page.locator(place).first).to_contain_text(MARKUP)
        expect(page.locator("script")).to_have_count(2)
        drawn = page.locator("img").evaluate_all("es => es.map(e => e.naturalWidth > 0)")
        assert drawn == [True, True]


def test_results_have_intervals_references_and_repeats(run):
    text = text_of(run / "index.html")
    assert "Research software, not medical advice" in text
    assert "Accuracy of trained 66.7 % 30.0 to 90.3 sft: 33.3%" in text
    assert "Paired gain over sft +33.3 points" in text
    assert "trained After RL 66.7 30.0 to 90.3 100.0 43.9 to 100.0" in text
    assert "Reference lines at_once sft, made to answer from the opening alone 50.0" in text
    assert "Exam recall, % Key exams that were ordered 50.0 50.0" in text
    assert "Rubric" not in text  # it is null
    assert "ward_without_repeats" not in text
    assert "A sample" not in text


def test_confusions_count_whole_consultations_however_the_answer_is_written(run):
    _, transcripts = read_evaluation(run / "evaluate")
    assert list(commonest(transcripts, ["sft", "trained"]).values()) == [
        Confusion("Asthma", "Flu", {"sft": 0, "trained": 2}),
        Confusion("Flu", "Cold", {"sft": 2, "trained": 0}),
        Confusion("Asthma", None, {"sft": 1, "trained": 0}),
        Confusion("Gout", "Cold", {"sft": 1, "trained": 0}),
    ]


def test_a_return_is_made_of_rewards_alone(trees, tmp_path):
    ends = [Node(terminal=True, reward=reward) for reward in (1.0, 0.0)]
    pruned = [Node(kept=False, value=9.0), Node(kept=False, terminal=True, reward=9.0)]
    middle = Node(reward=0.25, value=0.4, belief=0.1, target=7.0, children=ends)
    root = Node(value=0.6, children=[*pruned, middle, Node(terminal=True, reward=-1.0)])
    write_trees(tmp_path, 3, [Tree("c", root), Tree("d", root)])
    _, states = sample_trees(tmp_path / "train", 1)
    expected = [(0.6, 0.0, (0.75 - 1) / 2), (0.4, 0.1, 0.5)]
    assert states == [State(tree, 3, *figures) for tree in (0, 1) for figures in expected]
    for tree in trees[1]:
        targets = [node.target for node in tree.nodes(pruned=True)]
        assert saved(tree).returns() == pytest.approx(targets)


def test_calibration_measures_each_half_of_the_run():
    early = [State(n, 1, n % 2 + 0.5, 0.25, n % 2) for n in range(40)]
    late = [State(n // 10, 2, 0.5, 0.25, n // 10) for n in range(20)]
    first, second = calibrate(early + late).periods
    value, belief = first.fits["value"], first.fits["belief alone"]
    assert (value.bias, value.rmse, value.r_squared) == (0.5, 0.5, 0)
    assert value.bins == [(0.5, 0, 0), (1.5, 1, 0)]
    assert (belief.bias, belief.r_squared) == pytest.approx((-0.25, -0.25))
    # Twenty states of two trees are only two observations, so t has one degree of freedom.
    assert second.fits["value"].bins == [pytest.approx((0.5, 0.5, 12.706 * 0.5), abs=1e-3)]
    no_critic = calibrate([State(0, 1, 0.5, 0.5, 1.0)])
    assert not no_critic.has_critic
    assert [fit.r_squared for fit in no_critic.periods[0].fits.values()] == [None]


@pytest.mark.parametrize(
    ("limit", "rounds"),
    [(1, [9]), (2, [1, 9]), (5, [1, 3, 5, 7, 9]), (11, [1, *range(1, 10), 9])],
)
def test_a_sample_of_trees_spans_the_run(run, limit, rounds):
    sample, states = sample_trees(run / "train", limit)
    assert [tree["round"] for tree in sample.data["trees"]] == rounds
    assert states == sample_trees(run / "train", 100)[1]


@pytest.mark.usefixtures("no_plots")
def test_a_sample_is_declared_and_changes_no_figure(run, tmp_path, monkeypatch):
    out = build(run, tmp_path / "sample.html", trees=4, cases=2)
    rows = embedded(out)["transcripts"]["sets"][0]["rows"]
    assert [all(row["by"]) for row in rows if row["kind"] == "whole"] == [True, True]
    trees, cases = "A sample: 4 of the 27 saved trees.", "A sample: 3 of the 7 cases"
    text = text_of(out).replace(trees, "Each round saves only a few of its trees.")
    assert trees in text_of(out)
    assert text.partition(cases)[0] == text_of(run / "index.html").partition("Every test case")[0]

    monkeypatch.setattr("diagtree.report.samples.ROOM", 1)
    out = build(run, out)
    assert [tree["round"] for tree in embedded(out)["explorer"]["trees"]] == [1, 9]
    assert "A sample: 2 of the 7 cases" in text_of(out)


def test_long_text_is_shared_among_the_rounds(run, monkeypatch):
    whole = sample_trees(run / "train", 100)[0].data
    monkeypatch.setattr("diagtree.report.samples.ROOM", sum(map(len, whole["lines"])) * 0.6)
    shown = sample_trees(run / "train", 100)[0].data["trees"]
    assert len(shown) < len(whole["trees"])
    assert {tree["round"] for tree in shown} == set(range(1, 10))


@pytest.mark.slow
def test_another_process_writes_the_same_bytes_without_heavy_imports(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "elsewhere", ignore=shutil.ignore_patterns("*.html"))
    (copy / "matplotlibrc").write_text("lines.linewidth: 9\naxes.facecolor: red")
    script = """
import sys
from pathlib import Path
from diagtree.config import ReportConfig
from diagtree.report.page import write_report
config = ReportConfig(trees=100, cases=100, traces=0)
write_report(Path("evaluate"), Path("train"), Path("index.html"), config)
assert not {"torch", "prefect", "mlflow", "diagtree.ops"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=copy, check=True)
    assert (copy / "index.html").read_bytes() == (run / "index.html").read_bytes()


@pytest.mark.slow
def test_the_terminal_tables_import_nothing_slow():
    script = """
import sys
import diagtree.report.config, diagtree.report.table
assert not {"matplotlib", "numpy", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize("kept_bytes", [0, 40, -20])
def test_a_run_in_progress_shows_its_whole_trees(tmp_path, kept_bytes):
    write_trees(tmp_path, 1, [grown("first", "ppo_turn")])
    newest = write_trees(tmp_path, 2, [grown(case, "ppo_turn") for case in "ab"], truth="咳" * 20)
    newest.write_bytes(newest.read_bytes()[:kept_bytes])
    out = build(tmp_path, trees=2)
    shown = [tree["case"] for tree in embedded(out)["explorer"]["trees"]]
    assert shown == (["first", "a"] if kept_bytes < 0 else ["first"])
    for absent in ("results", "learning curves", "confusions", "transcripts"):
        assert f"No {absent} yet" in text_of(out)


@pytest.mark.usefixtures("no_plots")
def test_an_evaluation_may_stand_alone_and_lack_either_file(tmp_path):
    with pytest.raises(InputError, match="nothing to report"):
        build(tmp_path)
    for lacking, words in [
        ("metrics.json", "has no metrics.json"),
        ("transcripts.jsonl", "Accuracy of bayes 100.0 %"),
    ]:
        write_evaluation(tmp_path, {("bayes", "mine"): [outcome("c", "Flu", "Flu")]})
        (tmp_path / "evaluate" / lacking).unlink()
        text = text_of(build(tmp_path, training=False))
        assert words in text
        assert "an evaluation alone" in text


@pytest.mark.usefixtures("no_plots")
def test_a_tree_needs_only_the_required_fields(tmp_path):
    required = ["id", "parent", "kept", "terminal", "reward", "value", "reply", "observation"]
    path = write_trees(tmp_path, 1, [grown("c", "treepo")])
    nodes = [{name: n[name] for name in required} for n in json.loads(path.read_text())["nodes"]]
    path.write_text(json.dumps({"case": "c", "round": 1, "nodes": nodes}))
    assert "nothing to calibrate" in text_of(build(tmp_path))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("train/trees/round-0009.jsonl", "}]}\n", "\n", r":1: Invalid JSON"),
        ("train/trees/round-0002.jsonl", '"reward": 0.0', '"reward": NaN', r":1: nodes.0.reward"),
        ("train/trees/round-0002.jsonl", '"parent": 0', '"parent": 99', r":1: node 1 does not"),
        ("train/trees/round-0002.jsonl", '"version": 1', '"version": 2', r":1: version: this"),
        ("train/rounds.csv", "0.5", "half", r":3: .*'half'"),
        ("train/validation.csv", ",0.5", "", r":2: expected 2 values"),
        ("train/metrics.json", "chosen_round", "other", r": chosen_round: missing"),
        ("evaluate/metrics.json", '"cases": 6,', '"cases": 6', r":5: not valid JSON"),
        ("evaluate/metrics.json", '"cases"', '"other"', r": sft.ward.cases: missing"),
        ("evaluate/transcripts.jsonl", '"correct": false', '"x": 0', r":4: correct: missing"),
    ],
)
def test_a_damaged_file_is_named_with_its_line_and_cause(run, tmp_path, name, old, new, message):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / name).write_text((run / name).read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=re.escape(name) + message):
        build(copy)
    assert (copy / "index.html").read_bytes() == (run / "index.html").read_bytes()
