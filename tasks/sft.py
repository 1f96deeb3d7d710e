"""Tasks of the `sft` stage."""

import asyncio
from dataclasses import asdict
from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagtree.cases.splits import load_cases
from diagtree.config import HubModel, SftStage, TinyModel
from diagtree.consult.chat import ChatCodec
from diagtree.consult.dialogues import read_dialogues, save_dialogues
from diagtree.consult.teachers import teach
from diagtree.files import write_csv, write_json
from diagtree.models import loading
from diagtree.models.tiny import create_tiny_model
from diagtree.project.tracking import Tracker
from diagtree.training.sft import as_chain, fine_tune


@task(cache_policy=NO_CACHE)
def find_model(config: SftStage, tracker: Tracker) -> Path | None:
    """The folder of the pretrained model, if the run starts from one."""
    loading.prepare_torch(config.threads)
    if isinstance(config.model, TinyModel):
        return None
    if isinstance(config.model, HubModel):
        folder = loading.download_model(config.model)
        tracker.tag("model.commit", folder.name)
    else:
        folder = Path(config.model.path)
    loading.check_model(folder, config.consult.context_tokens)
    return folder


@task(cache_policy=NO_CACHE)
def write_dialogues(cases: Path, dialogues: Path, config: SftStage) -> None:
    save_dialogues(asyncio.run(teach(load_cases(cases), config)), dialogues)


@task(cache_policy=NO_CACHE)
def build_tiny_model(dialogues: Path, folder: Path, config: SftStage) -> Path:
    assert isinstance(config.model, TinyModel)
    taught = read_dialogues(dialogues, config.consult.instructions)
    messages = (message for dialogue in taught for message in dialogue.messages)
    create_tiny_model(config.model, messages, config.consult.context_tokens, config.seed, folder)
    return folder


@task(cache_policy=NO_CACHE)
def train_on_dialogues(
    start: Path, dialogues: Path, folder: Path, config: SftStage, tracker: Tracker
) -> None:
    model, tokenizer = loading.load_language_model(start), loading.load_tokenizer(start)
    codec = ChatCodec(tokenizer)
    chains = [
        as_chain(dialogue, codec, config.consult.context_tokens)
        for dialogue in read_dialogues(dialogues, config.consult.instructions)
    ]
    curve = []
    for report in fine_tune(model, chains, config):
        curve.append(asdict(report))
        tracker.log_metrics(
            {"loss": report.loss, "learning_rate": report.learning_rate}, report.step
        )
    loading.save_model(model, tokenizer, folder / "model")
    write_csv(folder / "loss.csv", curve)
    summary = {"dialogues": len(chains), "steps": report.step, "final_loss": report.loss}
    write_json(folder / "metrics.json", summary)
    tracker.log_metrics(summary)
