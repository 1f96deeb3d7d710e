"""Putting the page together."""

import json
from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from diagtree.report.config import ReportConfig
from diagtree.report.page import charts
from diagtree.report.page.calibration import calibrate
from diagtree.report.page.dialogues import Transcripts
from diagtree.report.page.explorer import Forest, read_forest
from diagtree.report.page.records import Curves, read_curves, read_dialogues, read_metrics
from diagtree.report.page.results import by_set, models_in
from diagtree.utils.errors import InputError
from diagtree.utils.files import replace_text

_STYLES = ["page.css", "explorer.css", "transcripts.css"]
_SCRIPTS = ["page.js", "colours.js", "tree.js", "details.js", "explorer.js", "transcripts.js"]


def write_report(
    evaluation: Path | None, training: Path | None, out: Path, config: ReportConfig
) -> None:
    """Either folder may be absent or unfinished. The page then says what it lacks."""
    metrics = read_metrics(evaluation / "metrics.json") if evaluation else {}
    dialogues = read_dialogues(evaluation / "transcripts.jsonl") if evaluation else []
    curves = read_curves(training) if training else Curves({}, {}, None)
    forest = read_forest(training / "trees", config.trees) if training else Forest()
    learning = charts.learning_charts(curves)
    if not (metrics or dialogues or learning or forest.saved):
        lacks = {
            evaluation: "metrics.json or transcripts.jsonl",
            training: "trees or learning curves",
        }
        causes = (f"{folder} has no {what}" for folder, what in lacks.items() if folder)
        raise InputError(f"nothing to report: {', and '.join(causes)}")
    models = models_in(metrics, dialogues)
    sets = by_set(metrics, dialogues, models)
    transcripts = Transcripts(sets, [model.name for model in models], config.cases)
    calibration = calibrate(forest.states)
    script = "\n".join(map(_asset, _SCRIPTS))
    page = _templates().get_template("page.html")
    html = page.render(
        models=models,
        sets=sets,
        has_training=training is not None,
        curves=curves,
        forest=forest,
        transcripts=transcripts,
        calibration=calibration,
        learning_charts=learning,
        effort_charts=list(map(charts.effort_charts, sets)),
        calibration_charts=charts.calibration_charts(calibration) if calibration else [],
        data=_embedded({"explorer": forest.record(), "transcripts": transcripts.record()}),
        style=Markup("\n".join(map(_asset, _STYLES))),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    try:
        replace_text(out, html)
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}") from None


def _asset(name: str) -> str:
    return (files("diagtree.report.page") / "assets" / name).read_text(encoding="utf-8")


def _templates() -> Environment:
    return Environment(
        loader=FunctionLoader(_asset),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _embedded(data: Mapping[str, object]) -> Markup:
    """JSON with no `<`, so that no text can end the element that holds it."""
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return Markup(text.replace("<", "\\u003c"))
