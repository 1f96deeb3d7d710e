"""Tasks of the `world_model` stage."""

from diagtree.config import WorldModelStage
from diagtree.data.case import Case
from diagtree.data.splits import load_cases, sample_of
from diagtree.env.codec import WorldCodec
from diagtree.env.environment import make_judge
from diagtree.env.simulators import start_simulator
from diagtree.eval.fidelity import Fidelity, score_fidelity
from diagtree.eval.health import of_world_model
from diagtree.models import loading
from diagtree.models.config import NewModel
from diagtree.models.saving import save_model
from diagtree.ops.layout import CASES, WORLD_MODEL
from diagtree.ops.tracking.runs import Tracker
from diagtree.sft.world_model import add_separator, as_texts, pieces_of
from diagtree.tasks import task
from diagtree.tasks.fitting import find_model, fit_and_log
from diagtree.trainer.checkpoints import Checkpoints
from diagtree.trainer.supervised import load_for_fitting
from diagtree.utils.concurrency import Runtime
from diagtree.utils.files import note_absence, write_json, write_jsonl
from diagtree.utils.terminal import warn

FORMAT_VERSION = 1
_MODEL = WORLD_MODEL / "model"


def _records(split: str, limit: int | None) -> list[Case]:
    cases = load_cases(CASES / f"{split}.jsonl")
    return sample_of([case for case in cases if case.exams or case.treatment_effects], limit, split)


@task
def train_on_records(
    config: WorldModelStage, tracker: Tracker, checkpoints: Checkpoints
) -> dict[str, float] | None:
    lab, seed = config.lab, config.seed
    if lab.kind != "world_model" or not (records := _records("train", config.world_model.records)):
        note_absence(_MODEL, "Only lab=world_model trains one, on cases with exams or treatments.")
        (WORLD_MODEL / "loss.csv").write_text("step,loss,learning_rate\n", encoding="utf-8")
        return None
    pretrained = find_model(config, tracker)
    if isinstance(config.model, NewModel):
        model, tokenizer = config.model.for_records(pieces_of(records), lab.context_tokens, seed)
    else:
        assert pretrained
        loading.check_model(pretrained, lab.context_tokens, "lab.context_tokens")
        model = load_for_fitting(pretrained, config, new_tokens=True)
        tokenizer = loading.load_tokenizer(pretrained)
    add_separator(model, tokenizer, seed)
    texts = as_texts(records, WorldCodec(tokenizer), lab.context_tokens, seed)
    summary = fit_and_log(model, texts.chains, config, tracker, checkpoints)
    save_model(model, tokenizer, _MODEL)
    return {"records": len(texts.chains), "cut": texts.cut, "refused": texts.refused, **summary}


@task
def score_lab(config: WorldModelStage, training: dict[str, float] | None, tracker: Tracker) -> None:
    """On held-out records, if the lab has a simulator. It writes the stage's metrics."""
    fidelity = Fidelity({}, [])
    with Runtime() as runtime:
        if simulator := start_simulator(config.lab, _MODEL, config):
            runtime.own(simulator)
            known = _records("train", config.world_model.records)
            if known and (held_out := _records("valid", config.fidelity.cases)):
                judge = runtime.own(make_judge(config.judge))
                fidelity = runtime.run(
                    score_fidelity(simulator, held_out, known, judge, config.fidelity, config.seed)
                )
    metrics = {"version": FORMAT_VERSION, **({"training": training} if training else {})}
    metrics |= fidelity.metrics
    write_jsonl(WORLD_MODEL / "samples.jsonl", fidelity.samples)
    write_json(WORLD_MODEL / "metrics.json", metrics)
    tracker.log_metrics(metrics)
    warn(of_world_model(metrics))
