"""The trees and the transcripts that the page holds, as the JSON that its scripts read."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

from diagtree.env.actions import Answer, responder_of
from diagtree.env.differential import Candidate
from diagtree.env.parsing import parse_reply
from diagtree.eval.transcripts import Care
from diagtree.report.calibration import State
from diagtree.report.records import SavedNode, SavedTranscript, SavedTree, read_records
from diagtree.report.results import Mistake, SetResults, mistake_in
from diagtree.utils.seeds import derive_seed

Json = dict[str, Any]
# Characters of distinct text, for the trees and again for the transcripts. With long replies, one
# tree holds megabytes, and a browser would not open them all.
ROOM = 12_000_000
_LABEL_LENGTH = 90
_LISTED = 5
_ROLES = {"system": "s", "assistant": "a"}


class Sample(NamedTuple):
    data: Json
    shown: int
    total: int


class _Texts:
    """Each line is stored once, as dialogues repeat most of theirs."""

    def __init__(self) -> None:
        self._lines: dict[str, int] = {}
        self._texts: dict[tuple[int, ...], int] = {}
        self.size = 0

    def add(self, text: str | None) -> int | None:
        """The number by which the page looks the text up."""
        if text is None:
            return None
        lines = text.split("\n")
        self.size += sum(len(line) for line in set(lines) if line not in self._lines)
        numbers = tuple(self._lines.setdefault(line, len(self._lines)) for line in lines)
        return self._texts.setdefault(numbers, len(self._texts))

    def record(self) -> Json:
        return {"lines": list(self._lines), "texts": list(self._texts)}


def sample_trees(training: Path | None, limit: int) -> tuple[Sample, list[State]]:
    """The `limit` is shared among the rounds, and so is the room for text. The states are those
    with a value and a return, of all the trees."""
    found = training.glob("trees/round-*.jsonl") if training else []
    files = sorted(found, key=lambda path: (len(path.name), path.name))
    newest = files[-1] if files else None
    if newest and not any(read_records(newest, SavedTree, growing=True)):
        files.pop()
    shown: list[Json] = []
    texts, states, total = _Texts(), [], 0
    for done, path in enumerate(_spread(files)):
        share = ceil((limit - len(shown)) / (len(files) - done))
        for rank, tree in enumerate(read_records(path, SavedTree, growing=path == newest)):
            with_returns = list(zip(tree.nodes, tree.returns(), strict=True))
            states += [
                State(total, tree.round, node.value, node.belief, mean_return)
                for node, mean_return in with_returns
                if node.value is not None and mean_return is not None
            ]
            total += 1
            # The last round and the first always show a tree. A round's further trees must leave
            # room for the rounds that are yet to be read.
            room = ROOM * (done + 1) / len(files) if rank else ROOM
            if rank < share and (texts.size < room or (rank == 0 and done < 2)):
                nodes = [_node(*pair, texts) for pair in with_returns]
                shown.append(tree.model_dump(include={"case", "round", "truth"}) | {"nodes": nodes})
    shown.sort(key=lambda tree: tree["round"])
    return Sample({"trees": shown, **texts.record()}, len(shown), total), states


def _spread(files: list[Path]) -> Iterator[Path]:
    """The last, the first, then ever finer halves, so that any start of it spans them all."""
    yield from files[-1:] + files[:-1][:1]
    gaps = deque([files[1:-1]])
    while gaps:
        if gap := gaps.popleft():
            middle = (len(gap) - 1) // 2
            yield gap[middle]
            gaps += [gap[:middle], gap[middle + 1 :]]


def _node(node: SavedNode, mean_return: float | None, texts: _Texts) -> Json:
    action, label = _action(node)
    record = node.model_dump(exclude={"id"}, exclude_defaults=True) | {
        "action": action,
        "label": texts.add(" ".join(label.split())[:_LABEL_LENGTH]),
        "reply": texts.add(node.reply),
        "observation": texts.add(node.observation),
        "responder": _responder(node.observation) if node.observation else None,
        "found": mean_return,
        "alpha": _alpha(node),
    }
    return _compact(record)


def _action(node: SavedNode) -> tuple[str, str]:
    """What a reply does, and its gist."""
    if node.parent is None:
        return "opening", node.observation
    action = parse_reply(node.reply, treating=responder_of(node.observation) == "ward")
    gist = action.text.partition("\n")[0] if isinstance(action, Answer) else action.text
    return action.name, gist


def _alpha(node: SavedNode) -> float | None:
    """The weight of U1 is not saved, but the mix gives it away."""
    if node.uncertainty is None or node.u1 is None or node.u2 is None:
        return None
    gap = node.u1 - node.u2
    return (node.uncertainty - node.u2) / gap if abs(gap) > 1e-6 else None


def sample_transcripts(sets: Sequence[SetResults], models: list[str], limit: int) -> Sample:
    """At most `limit` cases of each set. They are drawn by id, so how they went plays no part."""
    cases: list[dict[str, list[SavedTranscript]]] = [defaultdict(list) for _ in sets]
    for by_id, results in zip(cases, sets, strict=True):
        for transcript in results.transcripts:
            by_id[transcript.case].append(transcript)
    drawn = [sorted(ids, key=lambda case: derive_seed("report", case))[:limit] for ids in cases]
    texts, tasks = _Texts(), {}
    for one_of_each in zip_longest(*drawn):
        for place, case in enumerate(one_of_each):
            if case is not None:
                mistakes = list(sets[place].confusions)
                tasks[place, case] = _tasks(cases[place][case], models, mistakes, texts)
        if texts.size >= ROOM:
            break
    records = [
        {
            "rows": [task for case in cases[place] for task in tasks.get((place, case), [])],
            "confusions": [[one.truth, one.answer] for one in results.confusions.values()],
        }
        for place, results in enumerate(sets)
    ]
    data = {"models": models, "sets": records, **texts.record()}
    return Sample(data, len(tasks), sum(map(len, cases)))


def _tasks(
    of_case: list[SavedTranscript], models: list[str], mistakes: list[Mistake], texts: _Texts
) -> list[Json]:
    """With every model's attempt: one's nth single turn is the same task as any other's."""
    attempts: dict[tuple[str, int], dict[str, SavedTranscript]] = defaultdict(dict)
    seen = Counter[tuple[str, str]]()
    for one in of_case:
        kind: str = "whole" if one.protocol == "end_to_end" else one.duty or "answer"
        seen[one.model, kind] += 1
        attempts[kind, seen[one.model, kind]][one.model] = one
    case, truth = of_case[0].case, texts.add(next((t.truth for t in of_case if t.truth), None))
    tasks = []
    for (kind, step), own in attempts.items():
        by = [_attempt(own[model], mistakes, texts) if model in own else None for model in models]
        tasks.append({"case": case, "truth": truth, "kind": kind, "step": step, "by": by})
    return tasks


def _attempt(transcript: SavedTranscript, mistakes: list[Mistake], texts: _Texts) -> Json:
    messages, mistake, exams = transcript.messages, mistake_in(transcript), transcript.exams or []
    record: Json = {
        "roles": "".join(_ROLES.get(one["role"]) or _responder(one["content"]) for one in messages),
        "texts": [texts.add(message["content"]) for message in messages],
        "answer": texts.add(transcript.said),
        "correct": int(transcript.correct),
        "ended": None if transcript.ended == "answered" else transcript.ended,
        "cost": round(sum(exam.price for exam in exams), 2) if exams else None,
        "unsafe": any(exam.unsafe for exam in exams) or None,
        "leaked": transcript.leaked or None,
        "omitted": transcript.omitted,
        "confusion": mistakes.index(mistake) if mistake in mistakes else None,
    }
    if ranking := transcript.differential:
        lists = [*(ranking.running or []), ranking.listed]
        record["differentials"] = [_listed(one, texts) for one in lists]
    if care := transcript.treatment:
        record["outcome"] = _outcome(care)
    return _compact(record)


def _listed(candidates: Sequence[Candidate], texts: _Texts) -> list[tuple[int | None, float]]:
    return [(texts.add(name), round(chance, 3)) for name, chance in candidates[:_LISTED]]


def _outcome(care: Care) -> str:
    if any(one.contraindicated for one in care.given):
        return "a contraindicated treatment"
    if care.good_outcome:
        return "a good outcome"
    return "no good outcome" if care.given else "no treatment"


def _responder(observation: str) -> str:
    """Who answered the doctor, by a letter: the lab, an outcome, the patient, or the rules."""
    return {"lab": "l", "ward": "o", "rules": "n", "patient": "p"}[responder_of(observation)]


def _compact(record: Json) -> Json:
    return {
        name: round(value, 4) if isinstance(value, float) else value
        for name, value in record.items()
        if value is not None
    }
