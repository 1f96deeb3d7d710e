"""What MLflow's public interface cannot do. Only this module reaches past it."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any

from mlflow.entities import Span, TraceInfo, TraceLocation, TraceState
from mlflow.tracing.client import TracingClient

from diagtree.env.actions import responder_of
from diagtree.ops.layout import STATE
from diagtree.ops.tracking.traces import Trace
from diagtree.utils.store import key_for

_PREVIEW_LENGTH = 1000
_PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def follow_move(database: Path, old: str, new: str) -> None:
    """MLflow stores whole paths, and has no call to change them when a project moves."""
    if old.endswith(f"/{STATE}/artifacts"):
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            for table, column in _PATH_COLUMNS:
                update = f"update {table} set {column} = replace({column}, ?, ?)"
                connection.execute(update, [old, new])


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
                state=TraceState.OK if dialogue.correct else TraceState.ERROR,
                request_preview=dialogue.heading()[:_PREVIEW_LENGTH],
                response_preview=dialogue.outcome()[:_PREVIEW_LENGTH],
                trace_metadata={"mlflow.sourceRun": run_id, "mlflow.trace_schema.version": "3"},
                tags={key: str(value)[:250] for key, value in labels.items()}
                | {"mlflow.traceName": dialogue.model, "verdict": dialogue.verdict},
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
    given = {"case": dialogue.case, "verdict": dialogue.verdict, "messages": messages[:2]}
    yield span(0, dialogue.model, "AGENT", given, {"messages": messages[2:]})
    for place in range(2, len(messages)):
        before, message = messages[place - 1], messages[place]
        if message["role"] == "assistant":
            yield span(place, "doctor", "LLM", before["content"], message["content"])
        else:
            name = responder_of(message["content"])
            yield span(place, name, "TOOL", before["content"], message["content"])


def import_local_store() -> None:
    """Without opening it. Each process would otherwise spend a second on this."""
    import_module("mlflow.store.tracking.sqlalchemy_store")
