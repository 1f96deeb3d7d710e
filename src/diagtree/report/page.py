"""The report: one HTML file that needs no network."""

import json
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from diagtree.eval.folder import read_provenance
from diagtree.eval.health import of_evaluation
from diagtree.report import plots
from diagtree.report.calibration import calibrate
from diagtree.report.config import ReportConfig
from diagtree.report.records import Metrics, Scores, read_evaluation, read_training
from diagtree.report.results import Model, by_set, describe_models
from diagtree.report.runs import Comparison, SavedRun, compare_runs, with_shared_ids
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
    evaluation: Path | None,
    training: Path | None,
    out: Path,
    config: ReportConfig,
    warnings: Sequence[str] = (),
) -> None:
    """Either folder may be absent or unfinished. The page then says what it lacks."""
    metrics, transcripts = read_evaluation(evaluation) if evaluation else ({}, [])
    run = SavedRun("", metrics, transcripts, read_provenance(evaluation) if evaluation else {})
    _write(run, None, evaluation, training, out, config, warnings)


def write_comparison(folders: Mapping[str, Path], out: Path, config: ReportConfig) -> None:
    """Of evaluations, by their runs' names. The others are set against the first."""
    runs = with_shared_ids([SavedRun.read(name, folder) for name, folder in folders.items()])
    joined = SavedRun(
        "",
        {model: sets for run in runs for model, sets in run.metrics.items()},
        [one for run in runs for one in run.transcripts],
        {f"{run.name} / {step}": made for run in runs for step, made in run.made_by.items()},
    )
    _write(joined, compare_runs(runs), None, None, out, config, ())


def _write(
    run: SavedRun,
    comparison: Comparison | None,
    evaluation: Path | None,
    training: Path | None,
    out: Path,
    config: ReportConfig,
    warnings: Sequence[str],
) -> None:
    _, metrics, transcripts, made_by = run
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
    pair = [comparison.baseline, comparison.pairings[0].model] if comparison else ["", "trained"]
    data = {"explorer": trees.data, "transcripts": cases.data | {"pair": pair}}
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    script = _joined(_SCRIPTS)
    html = _TEMPLATES.get_template("page.html").render(
        models=models,
        comparison=comparison,
        made_by=made_by,
        warnings=[*warnings, *(summary.warnings if summary else []), *_sick(metrics, models)],
        endings=ENDINGS,
        sets=sets,
        has_training=training is not None,
        summary=summary,
        trees=trees,
        cases=cases,
        calibration=calibration,
        learning_charts=learning_charts,
        effort_charts=list(map(plots.effort_charts, sets)),
        confidence_charts=list(map(plots.confidence_charts, sets)),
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


def _sick(metrics: Metrics, models: Sequence[Model]) -> Iterator[str]:
    def plain(scores: Scores) -> dict[str, object]:
        return {name: one.value for name, one in scores.figures.items()} | {"cases": scores.cases}

    figures = {k: {name: plain(one) for name, one in sets.items()} for k, sets in metrics.items()}
    return of_evaluation(figures, [model.name for model in models if not model.is_reference])


def _joined(assets: list[str]) -> Markup:
    return Markup("\n".join(read_text(Path(__file__).parent / "assets" / one) for one in assets))
