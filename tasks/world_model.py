"""Tasks of the `world_model` stage."""

from functools import cached_property
from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagtree.config import TinyModel, TrainedLabConfig, WorldModelStage
from diagtree.data.case import Case
from diagtree.data.splits import load_cases, sample_of
from diagtree.env.codec import WorldCodec
from diagtree.env.environment import make_judge
from diagtree.eval.embedding import make_embedder
from diagtree.eval.fidelity import Fidelity, score_fidelity
from diagtree.inference.runtime import Runtime
from diagtree.models import loading
from diagtree.ops.tracking.runs import Tracker
from diagtree.sft.world_model import add_separator, as_texts, pieces_of
from diagtree.tasks.fitting import follow
from diagtree.toy.tiny import create_tiny_model, train_tokenizer
from diagtree.trainer.checkpoints import Checkpoints
from diagtree.trainer.supervised import fit, load_for_fitting
from diagtree.utils.files import note_absence, write_json, write_jsonl

FORMAT_VERSION = 1


class Records:
    """The cases that have exams, read only if a simulator needs them."""

    def __init__(self, folder: Path, config: WorldModelStage) -> None:
        self._folder, self._config = folder, config

    @cached_property
    def train(self) -> list[Case]:
        return self._read("train", self._config.world_model.records)

    @cached_property
    def held_out(self) -> list[Case]:
        return self._read("valid", self._config.fidelity.cases)

    def _read(self, split: str, limit: int | None) -> list[Case]:
        cases = load_cases(self._folder / f"{split}.jsonl")
        return sample_of([case for case in cases if case.exams], limit, split)


@task(cache_policy=NO_CACHE)
def train_on_records(
    pretrained: Path | None,
    records: Records,
    folder: Path,
    config: WorldModelStage,
    tracker: Tracker,
    checkpoints: Checkpoints,
) -> dict[str, float]:
    assert isinstance(config.lab, TrainedLabConfig)
    context_tokens, seed = config.lab.context_tokens, config.seed
    if isinstance(config.model, TinyModel):
        tokenizer = train_tokenizer(pieces_of(records.train), config.model.vocabulary)
        model = create_tiny_model(config.model, tokenizer, context_tokens, seed)
    else:
        assert pretrained
        loading.check_model(pretrained, context_tokens, "lab.context_tokens")
        model = load_for_fitting(pretrained, config, new_tokens=True)
        tokenizer = loading.load_tokenizer(pretrained)
    add_separator(model, tokenizer, seed)
    texts = as_texts(records.train, WorldCodec(tokenizer), context_tokens, seed)
    reports = fit(
        model,
        texts.chains,
        config.world_model,
        config,
        label="world_model",
        checkpoints=checkpoints,
    )
    summary = follow(reports, folder, tracker)
    loading.save_model(model, tokenizer, folder / "model")
    return {"records": len(texts.chains), "cut": texts.cut, "refused": texts.refused, **summary}


@task(cache_policy=NO_CACHE)
def score_lab(records: Records, folder: Path, config: WorldModelStage) -> Fidelity | None:
    with Runtime(config) as runtime:
        simulator = runtime.start_simulator(config.lab, folder / "model")
        if not (simulator and records.train and records.held_out):
            return None
        judge, embed = (
            runtime.own(make_judge(config.judge)),
            make_embedder(config.fidelity.embedder),
        )
        return runtime.run(
            score_fidelity(simulator, records.held_out, records.train, judge, embed, config)
        )


@task(cache_policy=NO_CACHE)
def save_results(
    training: dict[str, float] | None, fidelity: Fidelity | None, folder: Path, tracker: Tracker
) -> None:
    metrics: dict[str, Any] = {"version": FORMAT_VERSION}
    if training:
        metrics["training"] = training
    else:
        note_absence(folder / "model", "Only lab=world_model trains one, on cases with exams.")
        (folder / "loss.csv").write_text("step,loss,learning_rate\n", encoding="utf-8")
    metrics |= fidelity.metrics if fidelity else {}
    write_jsonl(folder / "samples.jsonl", fidelity.samples if fidelity else [])
    write_json(folder / "metrics.json", metrics)
    tracker.log_metrics(metrics)
