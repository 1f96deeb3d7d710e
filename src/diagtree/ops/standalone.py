"""`diagtree evaluate`: any model on any cases, with no project, DVC, Prefect or MLflow."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from diagtree.config import Config
from diagtree.data.splits import CaseSet, SetReader
from diagtree.env.config import TrainedLabConfig
from diagtree.eval.config import EvaluationConfig
from diagtree.eval.evaluation import Evaluation, Metrics
from diagtree.inference.config import EndpointConfig
from diagtree.models.config import HubModel
from diagtree.ops.compose import compose_settings
from diagtree.ops.layout import WORLD_MODEL
from diagtree.report.plots import plot_accuracy_against_cost
from diagtree.utils.errors import InputError


def evaluate_model(
    model: str,
    url: str | None,
    revision: str,
    cases: Sequence[Path | CaseSet],
    out: Path,
    overrides: Sequence[str],
) -> Metrics:
    overrides = ["profile=standalone", *overrides]
    config = compose_settings(None, overrides).config
    tests = read_tests(cases, config)
    needs_ours = config.evaluate.use_lab and isinstance(config.lab, TrainedLabConfig)
    if needs_ours and not (WORLD_MODEL / "model/config.json").exists():
        raise InputError("lab=world_model needs a project's own; try lab=local lab.path=FOLDER")
    doctor: Path | EndpointConfig
    if url:
        sampling = {
            "temperature": config.evaluate.temperature,
            "max_tokens": config.consult.reply_tokens,
        }
        connection = config.evaluate.endpoint.model_dump()
        doctor = EndpointConfig.of_options(url=url, model=model, **sampling, **connection)
    else:
        config.engine.check_installed()
        doctor, limit = find_model(model, revision)
        if config.consult.context_tokens > limit:
            # The defaults suit a large model. What the user sets comes later, and so stands.
            replies = min(config.consult.reply_tokens, limit // 4)
            fitting = [f"consult.context_tokens={limit}", f"consult.reply_tokens={replies}"]
            config = compose_settings(None, [*fitting, *overrides]).config
    evaluation = Evaluation(tests, config.part(EvaluationConfig), out, WORLD_MODEL / "model")
    evaluation.add_model(model, doctor, references=config.evaluate.references)
    if config.evaluate.references:
        evaluation.add_reference_doctors()
    metrics = evaluation.save()
    plot_accuracy_against_cost(metrics, out / "accuracy_cost.png")
    return metrics


def read_tests(sources: Sequence[Path | CaseSet], config: Config) -> list[CaseSet]:
    reader, tests = SetReader(config.data), []
    for one in sources:
        tests += reader.sets(str(one)) if isinstance(one, Path) else [one]
    for test in tests:
        if not test.drafts:
            raise InputError(f"{test.source}: there are no cases")
        if sum(other.name == test.name for other in tests) > 1:
            raise InputError(f"{test.source}: another set is named {test.name!r} too")
        ids = Counter(draft.id for draft in test.drafts)
        for draft in test.drafts:
            if draft.id and ids[draft.id] > 1:
                raise InputError(f"{draft.where()}: its id is used more than once")
    return tests


def find_model(model: str, revision: str) -> tuple[Path, int]:
    """The model's folder, and its context in tokens."""
    from diagtree.models.loading import context_limit, model_folder

    folder = Path(model)
    if not folder.exists():
        if not model or model.startswith((".", "/")) or model.count("/") > 1:
            raise InputError(f"there is no model folder {model}")
        folder = model_folder(HubModel(kind="hub", name=model, revision=revision))
    return folder, context_limit(folder)
