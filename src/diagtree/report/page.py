"""The report: one HTML file that needs no network."""

import json
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from diagtree.report import plots
from diagtree.report.calibration import calibrate
from diagtree.report.config import ReportConfig
from diagtree.report.records import read_evaluation, read_training
from diagtree.report.results import by_set, describe_models
from diagtree.report.samples import sample_transcripts, sample_trees
from diagtree.report.table import ENDINGS
from diagtree.utils.errors import InputError
from diagtree.utils.files import read_text, replace_text

_STYLES = ["page.css", "explorer.css", "transcripts.css"]
_SCRIPTS = ["page.js", "colours.js", "tree.js", "details.js", "explorer.js"]
_SCRIPTS += ["search.js", "reading.js", "transcripts.js", "address.js"]
_TEMPLATES = Environment(
    loader=PackageLoader("diagtree.report", "assets"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(
    evaluation: Path | None, training: Path | None, out: Path, config: ReportConfig
) -> None:
    """Either folder may be absent or unfinished. The page then says what it lacks."""
    metrics, transcripts = read_evaluation(evaluation) if evaluation else ({}, [])
    curves, summary = read_training(training) if training else ({}, None)
    trees, states = sample_trees(training, config.trees)
    learning_charts = plots.learning_charts(curves, summary)
    if not (metrics or transcripts or learning_charts or trees.total):
        causes = [f"{evaluation} has no metrics.json or transcripts.jsonl"] if evaluation else []
        causes += [f"{training} has no trees or learning curves"] if training else []
        raise InputError(f"nothing to report: {', and '.join(causes)}")
    models = describe_models([*metrics, *(one.model for one in transcripts)])
    sets = by_set(metrics, transcripts, models)
    cases = sample_transcripts(sets, [model.name for model in models], config.cases)
    calibration = calibrate(states)
    data = {"explorer": trees.data, "transcripts": cases.data}
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    script = _joined(_SCRIPTS)
    html = _TEMPLATES.get_template("page.html").render(
        models=models,
        endings=ENDINGS,
        sets=sets,
        has_training=training is not None,
        summary=summary,
        trees=trees,
        cases=cases,
        calibration=calibration,
        learning_charts=learning_charts,
        effort_charts=list(map(plots.effort_charts, sets)),
        calibration_charts=plots.calibration_charts(calibration.periods),
        # With no `<`, no text can end the element that holds it.
        data=Markup(text.replace("<", "\\u003c")),
        style=_joined(_STYLES),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    try:
        replace_text(out, html)
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}") from None


def _joined(assets: list[str]) -> Markup:
    return Markup("\n".join(read_text(Path(__file__).parent / "assets" / one) for one in assets))
