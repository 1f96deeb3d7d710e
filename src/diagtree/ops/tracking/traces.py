"""The evaluation's dialogues that go to MLflow as traces."""

from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel

from diagtree.utils.files import read_jsonl

_MODELS = ("sft", "trained")


class Trace(BaseModel):
    """What a trace needs of a line of `transcripts.jsonl`."""

    model: str
    set: str
    case: str
    messages: list[dict[str, str]]
    correct: bool
    ended: str
    truth: str
    diagnosis: str | None = None

    @property
    def verdict(self) -> str:
        return "right" if self.correct else "wrong"

    def heading(self) -> str:
        return f"{self.case} ({self.verdict}): {self.messages[1]['content']}"

    def outcome(self) -> str:
        verdict = "right" if self.correct else f"wrong: it is {self.truth}"
        return f"{self.model}: {self.diagnosis or 'no diagnosis'} ({verdict})"


def traces_of(transcripts: Path, cases: int) -> list[Trace]:
    """Each model's first whole consultations on each set."""
    found: dict[tuple[str, str], list[Trace]] = defaultdict(list)
    for _, record in read_jsonl(transcripts):
        if record["model"] in _MODELS and record["protocol"] == "end_to_end":
            kept = found[record["model"], record["set"]]
            if len(kept) < cases:
                kept.append(Trace.model_validate(record))
    return [dialogue for kept in found.values() for dialogue in kept]
