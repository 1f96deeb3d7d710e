"""Small runs for the report to read, written by the library's own code, and a browser."""

import asyncio
import html
import json
import random
import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from diagtree.data.case import Case
from diagtree.env.actions import Ask, ExamResult, Order, Turn
from diagtree.env.consultation import Consultation
from diagtree.eval.metrics import gain, score
from diagtree.eval.transcripts import Transcript
from diagtree.report.config import ReportConfig
from diagtree.report.page import write_report
from diagtree.rl.search import grow
from diagtree.rl.tree import Node, Tree
from diagtree.utils.files import write_csv, write_json, write_jsonl
from helpers import make_config, unavailable

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


def grown(case, preset="atpo_plus", *overrides, turns=3, words="", seed=0):
    """A tree of the real search and credit, over made-up replies, values and rewards."""
    config = make_config(f"algorithm={preset}", *overrides)
    algorithm, valued = config.new_algorithm(), hasattr(config.algorithm, "value")
    root = Node(observation=f"The opening of {case}. {words}", value=0.5 if valued else None)
    depths = {root: 0}

    async def extend(parent, seed):
        rng, depth = random.Random(seed), depths[parent] + 1
        node = Node(reply_tokens=(1,), logprobs=(-1.0,), terminal=depth == turns)
        depths[node] = depth
        if node.terminal:
            node.correct = rng.random() < 0.6
            node.reply, node.reward = f"Final Answer: {words or 'Flu'}", float(node.correct)
            return node
        node.reply = f"Question: Sign {seed % 1000}? {words}"
        node.observation = f"Response {seed % 1000}. {words}"
        if valued:
            node.value, node.belief = rng.uniform(0, 2), rng.random()
        return node

    asyncio.run(grow(tree := Tree(case, root), extend, algorithm, turns, seed))
    algorithm.give_credit([tree])
    return tree


def write_trees(folder, number, trees, truth="Flu"):
    path = folder / "train/trees" / f"round-{number:04d}.jsonl"
    write_jsonl(path, ({"truth": truth, **tree.record(number)} for tree in trees))
    return path


def write_curves(folder):
    rounds = [{"round": n, "reward": n / 4, "accuracy": n / 5, "cost": 0.0} for n in (1, 2, 3)]
    write_csv(folder / "train/rounds.csv", rounds)
    write_csv(folder / "train/validation.csv", [{"round": 2, "valid_accuracy": 0.5}])
    write_json(folder / "train/metrics.json", {"chosen_round": 2})


def outcome(case, truth, said, *, words="", exams=False):
    """The transcripts of a doctor who asks, and answers `said`. With `exams`, it orders too."""
    options = dict(zip("AB", dict.fromkeys([truth, said or truth, "Other"]), strict=False))
    record = Case(id=case, opening=f"The opening of {case}. {words}", options=options, answer="A")
    state = start = Consultation(record, "You are a doctor.", 5, "both" if exams else "ask")
    state = state.add(Turn("Question: Any fever?", Ask("Any fever?"), f"A mild one. {words}"))
    order = (xray := Order("X-ray")).written("", "", first=True)
    if exams:
        state = state.add(xray.reported(order, [ExamResult("X", "Clear.", "record", 40)]))
    end = state.conclude(f"Final Answer: {'A' if said == truth else 'B'}" if said else "Hmm.")
    whole = Transcript(
        protocol="end_to_end",
        case=case,
        messages=end.messages(),
        answer=end.answer,
        correct=said == truth,
        ended=end.ended,
        truth=truth,
        diagnosis=said,
    )
    if not exams:
        return [whole]
    single = whole.model_copy(update={"protocol": "single_turn", "duty": "answer"})
    ordered = {"duty": "order", "answer": "X-ray", "truth": None, "diagnosis": None}
    ordered |= {"messages": start.add(Turn(order, xray)).messages(), "ended": "answered"}
    whole.exams, whole.exam_precision, whole.exam_recall = end.exams, 1.0, 0.5
    return [whole, single.model_copy(update=ordered), single]


def write_evaluation(folder, lines):
    """`lines` has the outcomes of each model and set."""
    metrics = {}
    for (model, name), outcomes in lines.items():
        scores = score(outcomes, len(outcomes)) | {"judge": "lexical", "lab": "record"}
        if model == "trained":
            scores |= gain(outcomes, lines["sft", name])
        metrics.setdefault(model, {})[name] = scores
    write_json(folder / "evaluate/metrics.json", metrics)
    transcripts = (
        {"model": model, "set": name, **transcript.record()}
        for (model, name), outcomes in lines.items()
        if not name.endswith("_without_repeats")
        for each in outcomes
        for transcript in each
    )
    write_jsonl(folder / "evaluate/transcripts.jsonl", transcripts)


def build(folder, out=None, *, trees=100, cases=100, training=True):
    out, config = out or folder / "index.html", ReportConfig(trees=trees, cases=cases, traces=0)
    write_report(folder / "evaluate", folder / "train" if training else None, out, config)
    return out


def text_of(path):
    body = path.read_text("utf-8").partition("<main>")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def embedded(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text("utf-8"))[1])


@contextmanager
def browsing(path, fragment="", size=(1300, 900)):
    """Fails on any error in the page, and on any request for something else.

    Playwright runs an event loop in this thread until it stops, so it lasts for one test only.
    """
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if not (program := next(found, None)):
        unavailable("Chromium is not installed")
    problems, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        page.set_default_timeout(15_000)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("request", lambda request: requests.append(request.url.partition("#")[0]))
        page.goto(path.as_uri() + fragment)
        yield page
        browser.close()
    assert not problems
    assert {url for url in requests if not url.startswith(("data:", "blob:"))} == {path.as_uri()}
