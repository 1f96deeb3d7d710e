"""Evaluation dialogues as MLflow traces: a span for each reply, and one for each response."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlflow.entities import Span, TraceInfo, TraceLocation, TraceState
from mlflow.tracing.client import TracingClient
from pydantic import BaseModel

from diagtree.env.actions import responder_of
from diagtree.utils.files import read_jsonl
from diagtree.utils.store import key_for

_MODELS = ("sft", "trained")
_PREVIEW_LENGTH = 1000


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


def send_traces(
    dialogues: list[Trace], uri: str, experiment: str, run_id: str, milliseconds: int
) -> None:
    """The ids follow from the run and the case, so to send them again adds nothing.

    MLflow's tracing functions choose random ids, and only log a failure. This client raises it.
    """
    client = TracingClient(uri)
    for dialogue in dialogues:
        trace = f"tr-{key_for(run_id, dialogue.model, dialogue.set, dialogue.case)[:32]}"
        labels = dialogue.model_dump(exclude={"messages"}, exclude_none=True)
        client.start_trace(
            TraceInfo(
                trace_id=trace,
                trace_location=TraceLocation.from_experiment_id(experiment),
                request_time=milliseconds,
                execution_duration=0,
                state=TraceState.OK,
                request_preview=dialogue.messages[1]["content"][:_PREVIEW_LENGTH],
                response_preview=dialogue.outcome()[:_PREVIEW_LENGTH],
                trace_metadata={"mlflow.sourceRun": run_id, "mlflow.trace_schema.version": "3"},
                tags={key: str(value)[:250] for key, value in labels.items()}
                | {"mlflow.traceName": dialogue.model},
            )
        )
        client.log_spans(experiment, list(_spans(dialogue, trace, milliseconds)))


def _spans(dialogue: Trace, trace: str, milliseconds: int) -> Iterator[Span]:
    """Times are not recorded. Each span is a microsecond later, to keep them in order."""

    def span(place: int, name: str, kind: str, inputs: Any, outputs: Any) -> Span:
        attributes = {"traceRequestId": trace, "spanType": kind}
        attributes |= {"spanInputs": inputs, "spanOutputs": outputs}
        time = milliseconds * 10**6 + place * 1000
        return Span.from_dict(
            {
                "trace_id": trace,
                "span_id": f"{place + 1:016x}",
                "parent_span_id": f"{1:016x}" if place else None,
                "name": name,
                "start_time_unix_nano": time,
                "end_time_unix_nano": time,
                "status": {"code": "OK"},
                "attributes": {
                    f"mlflow.{key}": json.dumps(value, ensure_ascii=False)
                    for key, value in attributes.items()
                },
            }
        )

    messages = dialogue.messages
    yield span(0, dialogue.model, "AGENT", {"messages": messages[:2]}, {"messages": messages[2:]})
    for place in range(2, len(messages)):
        before, message = messages[place - 1], messages[place]
        if message["role"] == "assistant":
            yield span(place, "doctor", "LLM", before["content"], message["content"])
        else:
            name = responder_of(message["content"])
            yield span(place, name, "TOOL", before["content"], message["content"])
