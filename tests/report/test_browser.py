"""Finding one's way in the report: links, history, search, a phone's screen and a frame."""

import json
import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from diagtree.report.config import ReportConfig
from diagtree.report.page import write_comparison
from diagtree.rl.tree import Decision, Node, Tree
from reports import (
    browsing,
    build,
    embedded,
    grown,
    outcome,
    text_of,
    write_evaluation,
    write_trees,
)

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]

ODD_ID = "q&a #1?=100% 咳"
LONG = "Nothing of note.\n" * 80 + "A rash at last."
WORDS = {0: "A man with chest pain.", 1: "A woman with pain in the chest.", 2: "Many 他咳嗽了."}
PRESETS = ["grpo", "ppo_turn", "treepo"]
CHOSEN, READING = ".node[aria-current=true]", "#reading h3"


def by_belief():
    """As a belief tree saves a fork: with no uncertainty."""
    replies = [
        Node("Final Answer: Flu", terminal=True, kept=place == 0, advantage=advantage)
        for place, advantage in enumerate([0.56, -0.56, 0.0])
    ]
    root = Node(observation="Ill.", children=replies, decision=Decision.PRUNE, log_belief=-2.0)
    return Tree("belief", root)


@pytest.fixture(scope="module")
def trees():
    searched = [
        grown("twice", "atpo_plus", "algorithm.bypass=0", f"algorithm.tau={tau}") for tau in (-9, 9)
    ]
    return {1: [grown(name, name) for name in PRESETS], 2: [by_belief()], 5: searched}


@pytest.fixture(scope="module")
def run(tmp_path_factory, trees):
    folder, lines = tmp_path_factory.mktemp("run"), {}
    for model in ("sft", "trained"):
        ward = [outcome(f"c{n}", "Flu", "Flu", words=WORDS.get(n, "")) for n in range(110)]
        ward.append(outcome("last", "Gout", "Gout" if model == "trained" else "Flu", words=LONG))
        quiz = [outcome(case, "Flu", "Flu", exams=True) for case in ("q0", ODD_ID)]
        reply = ward[3][0].messages[-1]
        reply["content"] = f"<think>Perhaps measles.</think>{reply['content']}"
        lines[model, "ward"], lines[model, "quiz"] = ward, quiz
    order = lines["sft", "quiz"][1][1]
    order.ended, order.correct = "token_limit", False
    write_evaluation(folder, lines)
    for number, own in trees.items():
        path = write_trees(folder, number, own)
    records = [json.loads(line) for line in path.read_text().splitlines()]
    records[1]["nodes"][0]["u2"] = -0.4
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    build(folder, cases=200)
    return folder


def fragment_of(page):
    return page.evaluate("location.hash")


def test_a_link_opens_its_node_or_transcript_in_a_fresh_browser(run, trees):
    with browsing(run / "index.html") as page:
        page.locator("#case").select_option(index=1)
        page.locator(".node.pruned").last.click()
        page.get_by_label("Advantage", exact=True).check()
        node, to_node = page.locator(CHOSEN).inner_text(), fragment_of(page)
        page.locator("#transcripts .set-menu select").select_option("quiz")
        page.locator("#protocol").select_option("order")
        page.locator("#rows button").last.click()
        to_transcript = fragment_of(page)
        expect(page.get_by_text("Link to this transcript")).to_have_attribute("href", to_transcript)

    nodes = trees[5][1].nodes(pruned=True)
    number = int(re.search(r"node=(\d+)", to_node)[1])
    with browsing(run / "index.html", to_node) as page:
        expect(page.locator(CHOSEN)).to_be_in_viewport(ratio=1)
        assert page.locator(CHOSEN).inner_text() == node
        expect(page.locator(CHOSEN)).to_contain_text(f"#{number} ")
        expect(page.locator("#dialogue h3")).to_contain_text(f"Node {number}:")
        expect(page.locator("#dialogue .own p").first).to_have_text(nodes[number].reply)

        page.goto("about:blank")
        page.goto((run / "index.html").as_uri() + to_transcript)
        expect(page.locator(READING)).to_contain_text(f"{ODD_ID}, order 1")
        expect(page.locator(READING)).to_be_in_viewport()
        expect(page.locator(".lost")).to_have_count(0)


def test_reload_and_back_keep_the_place(run):
    with browsing(run / "index.html") as page:
        title = page.locator("#dialogue h3")
        first = title.inner_text()
        page.locator(".node.answer").first.click()
        second = title.inner_text()
        page.keyboard.press("ArrowLeft")
        page.keyboard.press("ArrowLeft")
        page.reload()
        expect(title).to_contain_text("turn 1")
        expect(title).to_be_in_viewport()
        page.go_back()
        expect(title).to_have_text(second, use_inner_text=True)

        count = page.locator("#confusions button:enabled").first
        count.click()
        page.locator("#search").press_sequentially("rash")
        page.reload()
        expect(page.locator(READING)).to_contain_text("last")
        expect(page.locator("#confusion")).to_have_text("sft: Gout → Flu")
        expect(page.locator("#reading mark").first).to_be_in_viewport()
        expect(title).to_have_text(second, use_inner_text=True)
        page.go_back()
        expect(page.locator("#search")).to_have_value("")
        page.go_back()
        expect(page.locator("#matches")).to_have_text("111 of 111 cases")
        expect(count).to_be_in_viewport()
        page.go_back()
        expect(title).to_have_text(first, use_inner_text=True)
        page.go_forward()
        expect(title).to_have_text(second, use_inner_text=True)


def test_search_and_filters_lead_to_the_text(run):
    with browsing(run / "index.html", "#transcripts") as page:
        search = page.locator("#search")
        for query, cases in [
            ("man", ["c0"]),
            ("man*", ["c0", "c2"]),
            ("chest pain", ["c0", "c1"]),
            ('"Chest  pain"', ["c0"]),
            ("“pain in", ["c1"]),
            ("咳嗽", ["c2"]),
            ("c1", ["c1"]),
            ("* (", []),
            ("measles", ["c3"]),
        ]:
            search.fill(query)
            expect(page.locator("#rows .name")).to_have_text([f"{case}Flu" for case in cases])
        expect(page.locator("#reading details[open] mark")).to_have_text(["measles"] * 2)

        search.fill("rash")
        expect(page.locator("#reading mark").first).to_be_in_viewport()
        expect(page.locator(READING)).not_to_be_in_viewport()
        for name in page.locator(".pair h4").all():
            expect(name).to_be_in_viewport(ratio=1)
        search.fill("c109")
        for _ in "c109":
            search.press("Backspace")
        expect(page.locator("#matches")).to_have_text("111 of 111 cases")
        expect(page.locator(READING)).to_contain_text("c109")
        for label in ("Fixed by RL", "Any"):
            page.locator("#outcome").select_option(label=label)
        expect(page.locator("#rows [aria-current=true]")).to_contain_text("last")
        expect(page.locator("#rows [aria-current=true]")).to_be_in_viewport()

        page.locator("#results .set-menu select").select_option("quiz")
        note = page.locator("#results .note:visible")
        expect(note).to_contain_text("1 single-turn order of sft, counted as wrong, ran out of tok")
        note.get_by_role("button").click()
        expect(page.locator("#rows .name")).to_have_text([re.compile(re.escape(ODD_ID))])
        expect(page.locator("#outcome :checked")).to_have_text("sft ran out of tokens")
        expect(page.locator(".facts").first).to_be_in_viewport()


def test_each_algorithms_trees_are_explained(run, trees):
    with browsing(run / "index.html") as page:
        figures = page.locator("#figures")

        def visit(**place):
            page.evaluate("hash => { location.hash = hash }", f"#explorer?{urlencode(place)}")
            expect(page.locator("#dialogue h3")).to_contain_text(f"Node {place['node']}:")

        expect(page.locator("#case option")).to_have_text(
            ["◆ twice · Flu · 4 paths", "twice · Flu · 1 path, 6 pruned"]
        )
        visit(round=5, case="twice", copy=2, node=0)
        expect(figures).to_contain_text(
            re.compile("U₂\N{MINUS SIGN}0.40the variance of Q .* as a z-score")
        )
        page.locator(".node.pruned").first.click()
        expect(figures).to_contain_text("dropped by chance")
        expect(figures).to_contain_text("was not above τ = 9.00, so one of the 4 replies was kept")
        advantages = ["+0.56above 0", "\N{MINUS SIGN}0.56below 0", "0.00about 0"]
        for node, words in enumerate(advantages, start=1):
            visit(round=2, case="belief", node=node)
            expect(figures).to_contain_text(f"Advantage{words}")
        expect(figures).to_contain_text("so it got 3 replies, and one was kept, at random")
        for tree in trees[1]:
            visit(round=1, case=tree.case, node=1)
            expect(page.locator(".node")).to_have_count(len(tree.nodes()))
            expect(page.locator("#tree .mark")).to_have_count(0)
            expect(figures).to_contain_text("Replies sampled from here")
            assert ("Value" in figures.inner_text()) == (tree.case == "ppo_turn")


def test_a_phone_shows_every_link_and_leads_to_the_details(run):
    with browsing(run / "index.html", "#transcripts?case=last&search=rash", (375, 667)) as page:
        expect(page.locator("#reading mark").first).to_be_in_viewport()
        expect(page.locator(".pair h4").first).to_be_in_viewport()
        for link in page.locator("nav a").all():
            expect(link).to_be_in_viewport(ratio=1)
        page.get_by_role("link", name="Trees").click()
        for button, number in [("Previous", "2"), ("Previous", "1"), ("Next", "2"), ("Next", "5")]:
            page.get_by_label(f"{button} round").click()
            expect(page.locator("#round-number")).to_have_text(number)
        expect(page.get_by_label("Next round")).to_be_disabled()
        page.locator(".node.opening").click()
        expect(page.locator("#to-details")).to_be_in_viewport(ratio=1)
        expect(page.locator("#to-details")).to_contain_text("Node 0")
        page.locator("#to-details").click()
        expect(page.locator("#figures")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_the_page_works_in_mlflows_frame(run, tmp_path):
    """MLflow shows an artifact from a blob, in a frame that may only run scripts."""
    source = json.dumps((run / "index.html").read_text("utf-8")).replace("<", "\\u003c")
    framed = tmp_path / "framed.html"
    framed.write_text(
        '<iframe sandbox="allow-scripts" width="1200" height="850"></iframe><script>'
        f'const blob = new Blob([{source}], {{type: "text/html"}});'
        'document.querySelector("iframe").src = URL.createObjectURL(blob)</script>'
    )

    with browsing(framed) as outer:
        page, entries = outer.frame_locator("iframe"), outer.evaluate("history.length")
        page.get_by_role("link", name="Trees").click()
        page.locator(".node.opening").click()
        expect(page.locator("#dialogue h3")).to_contain_text("Node 0")
        page.locator("#confusions button:enabled").first.click()
        expect(page.locator(READING)).to_contain_text("last")
        expect(page.locator(READING)).to_be_in_viewport()
        expect(page.locator(".link:visible")).to_have_count(0)
        assert (outer.url, outer.evaluate("history.length")) == (framed.as_uri(), entries)


@pytest.mark.usefixtures("no_plots")
def test_a_link_to_what_a_sample_lacks_says_so(run, tmp_path):
    out = build(run, tmp_path / "sample.html", trees=1, cases=1)
    held = embedded(out)["transcripts"]["sets"][0]["rows"][0]["case"]
    with browsing(out, "#explorer?round=1&case=grpo&node=1") as page:
        expect(page.locator("#explorer .lost")).to_be_in_viewport()
        expect(page.locator("#explorer .sample")).to_have_text("A sample: 1 of the 6 saved trees.")
        page.reload()
        expect(page.locator("#explorer .lost")).to_be_visible()
        for fragment, is_lost in [
            (f"#transcripts?case={held}&outcome=broken&confusion=99:sft", False),
            ("#transcripts?case=absent", True),
            ("#explorer?round=5", False),
            ("#explorer?round=5&node=-1&copy=x", True),
            ("#constructor", False),
            ("#results?set=%E0%", True),
        ]:
            page.goto(out.as_uri() + fragment)
            expect(page.locator(".lost")).to_have_count(int(is_lost))
            expect(page.locator(READING)).to_contain_text(held)


@pytest.mark.usefixtures("no_plots")
def test_an_unfinished_run_can_be_browsed_even_if_history_is_refused(tmp_path):
    write_trees(tmp_path, 1, [by_belief()])
    with browsing(build(tmp_path), "#transcripts?case=c0") as page:
        expect(page.locator("#transcripts .lost")).to_be_in_viewport()
        expect(page.locator("#results")).to_contain_text("No results yet")
        expect(page.locator("#key")).not_to_contain_text("τ")
        page.locator(".node.pruned").first.click()
        assert fragment_of(page) == "#explorer?round=1&case=belief&node=2"
        page.evaluate("() => { history.pushState = history.replaceState = () => { throw 1 } }")
        page.get_by_role("link", name="Transcripts").click()
        expect(page.locator("#transcripts")).to_be_focused()


@pytest.mark.usefixtures("no_plots")
def test_a_dialogue_that_was_cut_short_is_counted_once_even_without_transcripts(tmp_path):
    cut = outcome("c", "Flu", None, exams=True)
    cut[0].ended, cut[2].ended = "context_overflow", "token_limit"
    write_evaluation(tmp_path, {("mine", "ward"): [cut]})
    for overflowed, ran_out in [
        ("whole consultation", "single-turn answer"),
        ("whole or single-turn dialogue",) * 2,
    ]:
        text = text_of(build(tmp_path, training=False))
        assert f"1 {overflowed} of mine, counted as wrong, overflowed" in text
        assert f"1 {ran_out} of mine, counted as wrong, ran out of tokens" in text
        (tmp_path / "evaluate/transcripts.jsonl").unlink(missing_ok=True)


def test_a_comparison_opens_on_its_two_runs_and_finds_where_they_disagree(run, tmp_path):
    ward = [outcome("c5", "Flu", "Flu"), outcome("c6", "Flu", "Gout")]
    ward[1][0].messages[1] = outcome("c6", "Flu", "Flu")[0].messages[1]  # with the same options
    write_evaluation(tmp_path, {("sft", "ward"): ward, ("trained", "ward"): ward})
    folders = {"a": run / "evaluate", "b": tmp_path / "evaluate"}
    write_comparison(
        folders, out := tmp_path / "page.html", ReportConfig(trees=1, cases=200, traces=0)
    )
    with browsing(out) as page:
        page.locator("#outcome").select_option(label="They disagree")
        expect(page.locator("#rows button")).to_have_count(1)
        expect(page.locator(READING).first).to_contain_text("c6")
        expect(page.locator("#reading")).to_contain_text("b / trained")
